#include "convert/export/timeline_tracks.h"

#include <algorithm>
#include <iterator>

#include "trace/stats/instants.h"

namespace profctl::trace {
namespace {

// Only a clock that stands still, or a run of lost parents, can make a track hold this much.
constexpr size_t kMaxHeldBytes = 4 << 20;

}  // namespace

void TimelineTrack::AddTied(const Event& event, std::string_view begin, std::string_view end,
                            WriteRecords write) {
  auto inside = held_.end();
  while (inside != held_.begin() && std::prev(inside)->depth > event.depth) --inside;
  std::string records(begin);
  for (auto child = inside; child != held_.end(); ++child) {
    records += child->records;
    held_bytes_ -= child->records.size();
  }
  held_.erase(inside, held_.end());

  if (!event.starts_with_parent) {
    write(records);
    write(end);
    return;
  }
  // An end at a later time need not wait, and must not: the next span may begin at that time.
  const bool ended = event.duration_ns() == 0;
  if (ended) {
    records += end;
  } else {
    write(end);
  }
  held_bytes_ += records.size();
  held_.push_back({event.depth, ended, std::move(records)});
  if (held_bytes_ > kMaxHeldBytes) Shed(write);
}

// Events of no length go first. They then show just before their parent and not in it, while a
// longer span that went early would trade ends with its parent.
void TimelineTrack::Shed(WriteRecords write) {
  for (const Held& held : held_) {
    if (!held.ended) continue;
    write(held.records);
    held_bytes_ -= held.records.size();
  }
  std::erase_if(held_, [](const Held& held) { return held.ended; });
  // Each open span has at most one child that starts with it and has a length.
  if (held_.size() > kMaxDepth) Flush(write);
}

std::optional<int64_t> TimelineTrack::StartOffCpu(const Event& event, int64_t from_ns) {
  if (event.args.Find<bool>(kEstimatedArg).value_or(false)) return std::nullopt;
  const int64_t start_ns =
      std::max({event.end_ns - ReadDurationNs(event), from_ns, off_cpu_end_ns_.value_or(from_ns)});
  if (start_ns >= event.end_ns) return std::nullopt;
  off_cpu_end_ns_ = event.end_ns;
  return start_ns;
}

void TimelineTrack::Flush(WriteRecords write) {
  for (const Held& held : held_) write(held.records);
  held_.clear();
  held_bytes_ = 0;
}

void TimelineTracks::StartBatch(const EventBatch& batch) {
  batch_ = &batch;
  batch_tracks_.assign(batch.tracks.size(), nullptr);
}

TimelineTrack& TimelineTracks::FindOrAdd(
    const Track& track, absl::FunctionRef<void(const Track& track, uint64_t tid)> describe) {
  const auto [entry, added] = tracks_.try_emplace({batch_->worker, track.id}, next_tid_);
  if (added) describe(track, next_tid_++);
  return entry->second;
}

void TimelineTracks::Flush(WriteRecords write) {
  for (auto& [key, track] : tracks_) track.Flush(write);
}

}  // namespace profctl::trace
