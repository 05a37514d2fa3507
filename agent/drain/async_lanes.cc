#include "agent/drain/async_lanes.h"

#include <algorithm>
#include <iterator>
#include <string>

#include "absl/cleanup/cleanup.h"

namespace profctl::agent {

void AsyncLanes::StartSegment(Packer& packer, Lane lane, size_t reopened, int64_t start_ns) {
  constexpr const char* kPoolNames[] = {"async ", "steps ", "collectives "};
  const std::string name = kPoolNames[lane.pool] + std::to_string(lane.index + 1);
  // Threads have the odd track ids.
  const uint64_t id = 2 * ((uint64_t{lane.pool} << 24) + lane.index + 1);
  packer.SealIfFull();
  packer.encoder().StartSegment({id, 0, name}, reopened, start_ns);
}

AsyncLanes::Lane AsyncLanes::TakeLane(trace::Kind kind, int64_t start_ns) {
  const uint32_t which = kind == trace::Kind::kStep ? 1 : kind == trace::Kind::kCollective ? 2 : 0;
  Pool& pool = pools_[which];
  const auto later = pool.free.upper_bound(start_ns);
  if (later == pool.free.begin()) return {which, pool.count++};
  return {which, pool.free.extract(std::prev(later)).mapped()};
}

// Relaxed: the word publishes no other data, and returning the slot publishes the new count.
bool AsyncLanes::HasEnded(uint32_t slot) const {
  const Word word = arena_.async_slots[slot].load(std::memory_order_relaxed);
  return word != CodeOf(word);
}

void AsyncLanes::PackEnd(Packer& packer, uint32_t slot, Lane lane, int64_t start_ns) {
  const Word word = arena_.async_slots[slot].load(std::memory_order_relaxed);
  const int64_t end_ns = std::max(start_ns, WordClock(packer.scale())(word));
  packer.encoder().End(end_ns);
  pools_[lane.pool].free.emplace(end_ns, lane.index);
  arena_.async_slots[slot].store(CodeOf(word + 1), std::memory_order_relaxed);
  arena_.async_slots.Return(slot);
}

void AsyncLanes::Begin(Packer& packer, uint32_t slot, const trace::Name& name, trace::Args args,
                       int64_t start_ns) {
  // The previous step may have ended since this pass checked. Collect it, so that this step reuses
  // its lane.
  if (name.kind == trace::Kind::kStep) Collect(packer);
  const Lane lane = TakeLane(name.kind, start_ns);
  StartSegment(packer, lane, 0, start_ns);
  packer.Begin(name, args, start_ns);
  if (HasEnded(slot)) {
    PackEnd(packer, slot, lane, start_ns);
  } else {
    open_.push_back({slot, lane, start_ns, KeptEvent(name, args, budget_)});
  }
}

void AsyncLanes::Repeat(Packer& packer, const OpenSpan& span) {
  StartSegment(packer, span.lane, 1, span.start_ns);
  packer.Begin(span.event.name(), span.event.args(), span.start_ns);
}

void AsyncLanes::Collect(Packer& packer) {
  const absl::Cleanup forget = [this] {
    std::erase_if(open_, [](const OpenSpan& span) { return span.is_packed; });
  };
  for (OpenSpan& span : open_) {
    if (!HasEnded(span.slot)) continue;
    Repeat(packer, span);
    PackEnd(packer, span.slot, span.lane, span.start_ns);
    span.is_packed = true;
  }
}

void AsyncLanes::RepeatOpenSpans(Packer& packer) const {
  for (const OpenSpan& span : open_) Repeat(packer, span);
}

void AsyncLanes::Reset() {
  if (!open_.empty()) return;
  open_.shrink_to_fit();
  pools_ = {};
}

}  // namespace profctl::agent
