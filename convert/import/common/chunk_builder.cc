#include "convert/import/common/chunk_builder.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "trace/chunk/chunk_encoder.h"
#include "trace/model/gpu.h"

namespace profctl::trace {
namespace {

// A worker's events are packed this many bytes at a time, so that a chunk covers one stretch of
// time and still has long segments.
constexpr size_t kStretchBytes = 192 << 10;
constexpr size_t kAllStretchesBytes = 64 << 20;
// Each segment repeats its open spans, and that must leave a chunk room for more.
constexpr size_t kMaxOpenBytes = 128 << 10;
constexpr size_t kAllOpenBytes = 64 << 20;
constexpr size_t kFullChunkBytes = 512 << 10;

struct Held {
  explicit Held(const LooseEvent& event)
      : track(event.track),
        kind(event.name.kind),
        cut_end(event.cut_end),
        name(event.name.text),
        args(event.args.bytes()),
        start_ns(event.start_ns),
        end_ns(event.end_ns) {}

  size_t size() const { return 32 + name.size() + args.size(); }

  uint32_t track;
  Kind kind;
  bool cut_end;
  std::string name;
  std::string args;
  int64_t start_ns;
  int64_t end_ns;
};

class Packing {
 public:
  using Write = absl::FunctionRef<void(uint32_t, std::string_view)>;

  Packing(std::span<const LooseTrack> tracks, Write write, ChunkBuilder::Counts& counts)
      : tracks_(tracks), write_(write), counts_(counts), lanes_(tracks.size()) {}

  void Add(const LooseEvent& event) {
    const uint32_t index = tracks_[event.track].worker;
    Worker& worker = workers_[index];
    worker.bytes += worker.stretch.emplace_back(event).size();
    worker.last_ns = std::max(worker.last_ns, event.end_ns);
    if (worker.bytes >= std::min(kStretchBytes, kAllStretchesBytes / workers_.size())) {
      Pack(index, event.start_ns);
    }
  }

  void Finish() {
    for (const auto& [index, worker] : workers_) Pack(index, worker.last_ns);
  }

 private:
  using LaneId = std::pair<uint32_t, uint32_t>;  // A track, and one of its lanes.

  struct Lane {
    std::vector<Held> open;
    size_t open_bytes = 0;
  };
  struct Worker {
    std::vector<Held> stretch;
    size_t bytes = 0;
    std::set<LaneId> open_lanes;
    uint64_t sequence = 0;
    int64_t last_ns = -kMaxTimeNs;
  };

  Lane& LaneOf(LaneId id) { return lanes_[id.first][id.second]; }

  // No later event of the worker starts before `until_ns`.
  void Pack(uint32_t index, int64_t until_ns) {
    index_ = index;
    until_ns_ = until_ns;
    Worker& worker = workers_[index];
    std::ranges::stable_sort(worker.stretch, {}, &Held::track);
    for (Held& event : worker.stretch) Place(std::move(event));
    std::erase_if(worker.open_lanes, [&](LaneId id) {
      CloseUntil(id, until_ns);
      return LaneOf(id).open.empty();
    });
    worker.stretch.clear();
    worker.bytes = 0;
    Seal();
  }

  void Seal() {
    const Chunk chunk = encoder_.Seal(until_ns_, 0);
    write_(index_, WithChunkHeader(chunk.bytes, {++workers_[index_].sequence, until_ns_, until_ns_,
                                                 chunk.header.events}));
    segment_.reset();
  }

  void Place(Held event) {
    std::vector<Lane>& lanes = lanes_[event.track];
    for (LaneId id{event.track, 0}; id.second < kMaxLanes; ++id.second) {
      if (id.second == lanes.size()) lanes.emplace_back();
      CloseUntil(id, event.start_ns);
      if (!IsInstant(event.kind) && !MakeFit(id, event)) continue;
      if (!IsInstant(event.kind) && all_open_bytes_ > kAllOpenBytes) break;
      Enter(id, event.start_ns);
      Put(event);
      if (IsInstant(event.kind)) return;
      LaneOf(id).open_bytes += event.size();
      all_open_bytes_ += event.size();
      LaneOf(id).open.push_back(std::move(event));
      workers_[index_].open_lanes.insert(id);
      return;
    }
    ++counts_.too_many_at_once;
  }

  // Whether the span can begin on this lane, perhaps once it or the one before is shortened.
  bool MakeFit(LaneId id, Held& span) {
    const LooseTrack& track = tracks_[id.first];
    Lane& lane = LaneOf(id);
    while (!lane.open.empty() && span.end_ns > lane.open.back().end_ns) {
      Held& outer = lane.open.back();
      const int64_t inside_ns = outer.end_ns - span.start_ns;
      const int64_t outside_ns = span.end_ns - outer.end_ns;
      if (std::min(inside_ns, outside_ns) > track.slack_ns) return false;
      ++counts_.shortened;
      if (outside_ns < inside_ns) {
        span.end_ns = outer.end_ns;
      } else {
        outer.end_ns = span.start_ns;
        CloseUntil(id, span.start_ns);
      }
    }
    return lane.open.empty() ||
           (track.nests && lane.open.size() < kMaxDepth && lane.open_bytes < kMaxOpenBytes);
  }

  void CloseUntil(LaneId id, int64_t ns) {
    for (Lane& lane = LaneOf(id); !lane.open.empty() && lane.open.back().end_ns <= ns;
         lane.open.pop_back()) {
      const Held& span = lane.open.back();
      Enter(id, span.end_ns);
      span.cut_end ? encoder_.Cut(span.end_ns) : encoder_.End(span.end_ns);
      lane.open_bytes -= span.size();
      all_open_bytes_ -= span.size();
    }
  }

  // Gets the encoder ready for an op on this lane at `ns`.
  void Enter(LaneId id, int64_t ns) {
    if (encoder_.size() >= kFullChunkBytes) Seal();
    if (std::exchange(segment_, id) == id) return;
    const LooseTrack& track = tracks_[id.first];
    const std::vector<Held>& open = LaneOf(id).open;
    std::string name = track.name.substr(0, ChunkBuilder::kMaxNameBytes);
    if (id.second > 0) absl::StrAppend(&name, " (", id.second + 1, ")");
    encoder_.StartSegment(
        {track.id ^ (uint64_t{id.second} << kLaneShift), id.second == 0 ? track.tid : 0, name},
        open.size(), open.empty() ? ns : open.front().start_ns);
    for (const Held& span : open) Put(span);
  }

  void Put(const Held& event) {
    const uint32_t name = encoder_.Intern({event.kind, event.name});
    IsInstant(event.kind) ? encoder_.Instant(name, event.start_ns)
                          : encoder_.Begin(name, event.start_ns);
    encoder_.AddArgs(Args(event.args));
  }

  const std::span<const LooseTrack> tracks_;
  const Write write_;
  ChunkBuilder::Counts& counts_;
  std::vector<std::vector<Lane>> lanes_;
  std::map<uint32_t, Worker> workers_;
  size_t all_open_bytes_ = 0;
  ChunkEncoder encoder_;
  // These belong to the stretch that is being packed.
  uint32_t index_ = 0;
  int64_t until_ns_ = 0;
  std::optional<LaneId> segment_;
};

// As many whole arguments as fit.
Args CutArgs(Args args) {
  size_t size = 0;
  for (Args::Iterator arg = args.begin(); arg != Args::end(); ++arg) {
    const size_t end = args.bytes().size() - arg.rest().size();
    if (end > ChunkBuilder::kMaxArgsBytes) break;
    size = end;
  }
  return Args(args.bytes().substr(0, size));
}

}  // namespace

ChunkBuilder::ChunkBuilder(std::string folder, size_t memory_bytes)
    : sorter_(std::move(folder), memory_bytes) {}

bool ChunkBuilder::Add(LooseEvent event) {
  if (!Admit(event)) return false;
  sorter_.Add(event);
  return true;
}

bool ChunkBuilder::Admit(LooseEvent& event) {
  if (IsInstant(event.name.kind)) event.end_ns = event.start_ns;
  if (!IsValidTime(event.start_ns) || !IsValidTime(event.end_ns) || event.end_ns < event.start_ns) {
    ++counts_.bad_times;
    return false;
  }
  if (event.name.text.size() > kMaxNameBytes || event.args.bytes().size() > kMaxArgsBytes) {
    ++counts_.cut_text;
    event.name.text = event.name.text.substr(0, kMaxNameBytes);
    event.args = CutArgs(event.args);
  }
  return true;
}

absl::Status ChunkBuilder::Finish(std::span<const LooseTrack> tracks,
                                  absl::FunctionRef<void(uint32_t, std::string_view)> write) {
  Packing packing(tracks, write, counts_);
  absl::Status sorted = sorter_.Visit([&](const LooseEvent& event) { packing.Add(event); });
  if (sorted.ok()) packing.Finish();
  return sorted;
}

}  // namespace profctl::trace
