#include "agent/async_lanes.h"

#include <algorithm>
#include <iterator>
#include <string>

namespace profctl::agent {
namespace {

void StartLaneSegment(Packer& packer, uint32_t lane, size_t reopened, int64_t start_ns) {
  // Threads have the odd track ids.
  const std::string name = "async " + std::to_string(lane + 1);
  packer.SealIfFull();
  packer.encoder().StartSegment({2 * (uint64_t{lane} + 1), 0, name}, reopened, start_ns);
}

}  // namespace

uint32_t AsyncLanes::TakeLane(int64_t start_ns) {
  const auto later = free_lanes_.upper_bound(start_ns);
  if (later == free_lanes_.begin()) return lane_count_++;
  return free_lanes_.extract(std::prev(later)).mapped();
}

std::optional<int64_t> AsyncLanes::TakeEnd(Packer& packer, uint32_t slot, uint32_t lane,
                                           int64_t start_ns) {
  // Relaxed: the word is the whole message, and returning the slot publishes the new count.
  const Word word = arena_.async_slots[slot].load(std::memory_order_relaxed);
  if (word == CodeOf(word)) return std::nullopt;
  arena_.async_slots[slot].store(CodeOf(word + 1), std::memory_order_relaxed);
  arena_.async_slots.Return(slot);
  const int64_t end_ns = std::max(start_ns, WordClock(packer.scale())(word));
  free_lanes_.emplace(end_ns, lane);
  return end_ns;
}

void AsyncLanes::Begin(Packer& packer, uint32_t slot, const trace::Name& name, trace::Args args,
                       int64_t start_ns) {
  const uint32_t lane = TakeLane(start_ns);
  StartLaneSegment(packer, lane, 0, start_ns);
  packer.Begin(name, args, start_ns);
  if (const std::optional<int64_t> end_ns = TakeEnd(packer, slot, lane, start_ns)) {
    packer.encoder().End(*end_ns);
  } else {
    open_.push_back({slot, lane, start_ns, KeptEvent(name, args, budget_)});
  }
}

void AsyncLanes::Repeat(Packer& packer, const OpenSpan& span) {
  StartLaneSegment(packer, span.lane, 1, span.start_ns);
  packer.Begin(span.event.name(), span.event.args(), span.start_ns);
}

void AsyncLanes::Collect(Packer& packer) {
  std::erase_if(open_, [&](const OpenSpan& span) {
    const std::optional<int64_t> end_ns = TakeEnd(packer, span.slot, span.lane, span.start_ns);
    if (!end_ns) return false;
    Repeat(packer, span);
    packer.encoder().End(*end_ns);
    return true;
  });
}

void AsyncLanes::RepeatOpenSpans(Packer& packer) const {
  for (const OpenSpan& span : open_) Repeat(packer, span);
}

void AsyncLanes::Reset() {
  if (!open_.empty()) return;
  open_.shrink_to_fit();
  free_lanes_.clear();
  lane_count_ = 0;
}

}  // namespace profctl::agent
