#include "agent/profile/chunk_filter.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "trace/model/op_keys.h"

namespace profctl::profile {
namespace {

using trace::Kind;
using trace::kMaxTimeNs;

// An older pause is forgotten. That matters only to a span that has been open since.
constexpr size_t kMaxPauses = 65536;

// A detail's first key decides its category.
constexpr std::pair<std::string_view, uint32_t> kDetailCategories[] = {
    {trace::kInputArg, trace::kShapesCategory},
    {trace::kOutputArg, trace::kShapesCategory},
    {trace::kScalarsArg, trace::kShapesCategory},
    {trace::kFlopsArg, trace::kFlopsCategory},
    {trace::kModuleArg, trace::kModulesCategory},
    {trace::kSourceArg, trace::kStackCategory},
    {trace::kStackArg, trace::kStackCategory},
    {trace::kReferenceArg, trace::kMemoryCategory},
    {trace::kTemporaryBytesArg, trace::kMemoryCategory},
};

uint32_t DetailCategory(trace::Args args) {
  for (const auto& [key, category] : kDetailCategories) {
    if (!args.empty() && (*args.begin()).key == key) return category;
  }
  return trace::kKernelCategory;
}

}  // namespace

ChunkFilter::ChunkFilter(uint32_t categories) : categories_(categories) { Restart(); }

void ChunkFilter::Restart() {
  pauses_ = {{-kMaxTimeNs, kMaxTimeNs}};
  last_header_.reset();
}

void ChunkFilter::Pause(int64_t time_ns) {
  if (pauses_.back().to_ns == kMaxTimeNs) return;
  pauses_.push_back({time_ns, kMaxTimeNs});
  if (pauses_.size() > kMaxPauses) pauses_.erase(pauses_.begin() + 1);
}

void ChunkFilter::Resume(int64_t time_ns) {
  pauses_.back().to_ns = std::min(pauses_.back().to_ns, time_ns);
}

bool ChunkFilter::PausedAt(int64_t time_ns) const {
  if (time_ns >= pauses_.back().to_ns) return false;
  return std::ranges::upper_bound(pauses_, time_ns, {}, &Interval::to_ns)->from_ns <= time_ns;
}

absl::StatusOr<trace::Chunk> ChunkFilter::Repack(const trace::Chunk& chunk) {
  const trace::ChunkHeader& header = chunk.header;
  if (last_header_ && header.sequence != last_header_->sequence + 1) encoder_.Seal(0, 0);
  last_header_ = header;
  names_.clear();
  open_.clear();
  ByteReader reader(chunk.bytes);
  uint64_t weight = 0;
  const bool copied = trace::ReadChunkHeader(reader) && unpacker_.Unpack(reader, parser_, weight) &&
                      parser_.Run(*this);
  trace::Chunk repacked = encoder_.Seal(header.time_ns, header.wall_ns);
  if (!copied) return absl::DataLossError("the recorder made a chunk that cannot be read");
  return repacked;
}

trace::Chunk ChunkFilter::Cut(const trace::EventBatch& open_spans) {
  const std::vector<trace::Event>& spans = open_spans.events;
  if (!spans.empty()) {
    encoder_.StartSegment(open_spans.tracks[spans.back().track], spans.size(),
                          spans.back().start_ns);
  }
  for (const trace::Event& span : std::views::reverse(spans)) {
    encoder_.Begin(encoder_.Intern(open_spans.names[span.name]), span.start_ns);
    // Only details make them this long, and a reader has those from the earlier chunks.
    if (encoder_.size() + span.args.bytes().size() < trace::kMaxChunkBytes / 2) {
      encoder_.AddArgs(span.args);
    }
  }
  for (const trace::Event& span : spans) encoder_.Cut(span.end_ns);
  const trace::ChunkHeader last = last_header_.value_or(trace::ChunkHeader());
  return encoder_.Seal(last.time_ns, last.wall_ns);
}

bool ChunkFilter::OnName(uint64_t kind, std::string_view text) {
  if (kind >= trace::kKindCount) return false;
  names_.push_back({{static_cast<Kind>(kind), text}});
  return true;
}

bool ChunkFilter::OnSegment(const trace::Track& track, uint64_t reopened, int64_t start_ns) {
  track_ = track;
  repeats_left_ = reopened;
  segment_ns_ = start_ns;
  open_.clear();
  if (repeats_left_ == 0) StartSegment();
  return true;
}

bool ChunkFilter::OnEvent(uint64_t name, int64_t ns) {
  if (name >= names_.size()) return false;
  const Item item{name, ns, parser_.TakeArgs()};
  trace::IsInstant(names_[name].name.kind) ? AddInstant(item) : AddSpan(item);
  return true;
}

bool ChunkFilter::OnEnd(int64_t ns, bool cut) {
  if (open_.empty()) return false;
  if (open_.back().kept) cut ? encoder_.Cut(ns) : encoder_.End(ns);
  open_.pop_back();
  return true;
}

// A segment can start only once it is known which of its repeated spans are kept.
void ChunkFilter::StartSegment() {
  encoder_.StartSegment(track_, std::ranges::count_if(open_, &Item::kept), segment_ns_);
  for (const Item& span : open_) {
    if (span.kept) Write(span);
  }
}

void ChunkFilter::AddSpan(Item span) {
  span.kept = (trace::CategoryOf(names_[span.name].name.kind) & categories_) != 0 &&
              !PausedAt(span.time_ns);
  open_.push_back(span);
  if (repeats_left_ > 0) {
    if (--repeats_left_ == 0) StartSegment();
  } else if (span.kept) {
    Write(span);
  }
}

void ChunkFilter::AddInstant(const Item& instant) {
  const Kind kind = names_[instant.name].name.kind;
  if (kind == Kind::kDetail) return AddDetail(instant);
  if ((trace::CategoryOf(kind) & categories_) == 0) return;
  bool kept = !PausedAt(instant.time_ns);
  // A span that lasts into a pause is kept whole, and so is the split of its time.
  if (kind == Kind::kOffCpu) {
    kept = instant.args.Find<bool>(trace::kEstimatedArg).value_or(false)
               ? !open_.empty() && open_.back().kept
               : kept || std::ranges::any_of(open_, &Item::kept);
  }
  if (kept) Write(instant);
}

// A detail finds its span by counting outwards, and some of those in between may be left out.
void ChunkFilter::AddDetail(const Item& detail) {
  const std::optional<uint64_t> outward = detail.args.Find<uint64_t>(trace::kOutwardArg);
  if (!outward || *outward >= open_.size() || PausedAt(detail.time_ns)) return;
  const auto span = open_.end() - 1 - static_cast<ptrdiff_t>(*outward);
  const trace::Args rest(detail.args.begin().rest());
  if (!span->kept || (DetailCategory(rest) & categories_) == 0) return;
  const uint64_t kept_inside = std::ranges::count_if(span + 1, open_.end(), &Item::kept);
  detail_.clear();
  trace::AppendArg(detail_, {trace::kOutwardArg, kept_inside});
  detail_ += rest.bytes();
  Write({detail.name, detail.time_ns, trace::Args(detail_)});
}

void ChunkFilter::Write(const Item& item) {
  Entry& entry = names_[item.name];
  if (entry.index == trace::kNoName) entry.index = encoder_.Intern(entry.name);
  if (entry.name.kind == Kind::kDetail) {
    encoder_.Annotation(entry.index, item.time_ns);
  } else if (trace::IsInstant(entry.name.kind)) {
    encoder_.Instant(entry.index, item.time_ns);
  } else {
    encoder_.Begin(entry.index, item.time_ns);
  }
  encoder_.AddArgs(item.args);
}

}  // namespace profctl::profile
