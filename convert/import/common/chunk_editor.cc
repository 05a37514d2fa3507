#include "convert/import/common/chunk_editor.h"

#include <vector>

namespace profctl::trace {
namespace {

// No op takes more than this beside its texts and arguments.
constexpr size_t kMaxOpBytes = 64;

// A visitor for ChunkParser.
class EditPass {
 public:
  EditPass(ChunkParser& parser, ChunkEncoder& encoder, ChunkEditor::Change change)
      : parser_(parser), encoder_(encoder), change_(change) {}

  const absl::Status& status() const { return status_; }

  bool OnName(uint64_t kind, std::string_view text) {
    if (kind >= kKindCount) {
      status_ = absl::UnimplementedError("a later version of profctl wrote some of its events");
      return false;
    }
    names_.push_back({static_cast<Kind>(kind), text});
    return true;
  }

  bool OnSegment(const Track& track, uint64_t reopened, int64_t start_ns) {
    if (!HasRoom(track.name.size())) return false;
    encoder_.StartSegment(track, reopened, start_ns);
    track_ = track.id;
    depth_ = 0;
    return true;
  }

  bool OnEvent(uint64_t index, int64_t ns) {
    if (index >= names_.size()) return false;
    Name name = names_[index];
    Args args = parser_.TakeArgs();
    if (!IsInstant(name.kind)) {
      args_.clear();
      if (const std::optional<Name> changed = change_({name, args, track_, depth_++, ns}, args_)) {
        name = *changed;
        args = Args(args_);
      }
    }
    if (!HasRoom(name.text.size() + args.bytes().size())) return false;
    // An instant is encoded as a beginning is, and the header's count of events is kept.
    encoder_.Begin(encoder_.Intern(name), ns);
    encoder_.AddArgs(args);
    return true;
  }

  // OnEvent has taken those that belong to an event.
  static bool OnArgs(Args /*args*/) { return false; }

  bool OnEnd(int64_t ns, bool cut) {
    if (depth_ == 0 || !HasRoom(0)) return false;
    --depth_;
    cut ? encoder_.Cut(ns) : encoder_.End(ns);
    return true;
  }

 private:
  bool HasRoom(size_t bytes) {
    if (encoder_.size() + bytes + kMaxOpBytes <= kMaxChunkBytes) return true;
    status_ = absl::OutOfRangeError("its steps are too many and too short");
    return false;
  }

  ChunkParser& parser_;
  ChunkEncoder& encoder_;
  const ChunkEditor::Change change_;
  std::vector<Name> names_;
  uint64_t track_ = 0;
  size_t depth_ = 0;
  std::string args_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<std::string> ChunkEditor::Edit(std::string_view chunk, Change change) {
  ByteReader reader(chunk);
  const std::optional<ChunkHeader> header = ReadChunkHeader(reader);
  ChunkParser parser;
  uint64_t weight = 0;
  if (!header || !unpacker_.Unpack(reader, parser, weight)) return std::string(chunk);
  EditPass pass(parser, encoder_, change);
  const bool parsed = parser.Run(pass);
  const Chunk edited = encoder_.Seal(0, 0);
  if (!pass.status().ok()) return pass.status();
  return parsed ? WithChunkHeader(edited.bytes, *header) : std::string(chunk);
}

}  // namespace profctl::trace
