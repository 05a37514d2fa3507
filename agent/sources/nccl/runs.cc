#include "agent/sources/nccl/runs.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstring>
#include <functional>
#include <limits>
#include <type_traits>

#include "base/system_clock.h"

namespace profctl::agent::nccl {
namespace {

// Half of these may be in flight, which is several times what CUDA's launch queue holds. They take
// under 1 MB, and none until they are used.
constexpr size_t kSlots = 8192;
// NCCL may announce more channels than a transfer uses. So a run whose channels have all ended is
// finished once no other has started for this long.
constexpr int64_t kQuietNs = 50'000'000;

constexpr uint64_t kFree = 0;
constexpr uint64_t kBeingWritten = ~uint64_t{0};

// Relaxed unless noted: a slot's number publishes the launch, and `ended` publishes the times.
struct Slot {
  // Raw bytes, because a Launch has defaults that are not zero, and would put the table on disk.
  alignas(Launch) std::byte launch[sizeof(Launch)];
  std::atomic<int64_t> gpu_start_ns;
  std::atomic<int64_t> gpu_end_ns;
  std::atomic<int64_t> max_offset_ns;
  std::atomic<int64_t> reported_ns;
  std::atomic<uint32_t> started;
  std::atomic<uint32_t> ended;
};
static_assert(std::is_trivially_copyable_v<Launch>);

constinit Slot slots[kSlots] = {};
// The number of the run in each slot. They are apart, so that a pass over them is quick.
constinit std::atomic<uint64_t> numbers[kSlots] = {};
// Relaxed: these two are only counts.
constinit std::atomic<uint64_t> last_number = 0;
constinit std::atomic<uint64_t> without_room = 0;

template <typename Better>
void KeepBest(std::atomic<int64_t>& kept, int64_t value, Better better) {
  int64_t old = kept.load(std::memory_order_relaxed);
  while (better(value, old) && !kept.compare_exchange_weak(old, value, std::memory_order_relaxed)) {
  }
}

// Notes the moment of a channel's report. Returns null if the run is gone, or the time is no time.
Slot* NoteReport(uint64_t number, uint64_t gpu_ns) {
  constexpr uint64_t kMaxGpuNs = uint64_t{1} << 62;  // Differences of such times cannot overflow.
  if (number == kFree || gpu_ns == 0 || gpu_ns >= kMaxGpuNs ||
      numbers[number % kSlots].load(std::memory_order_acquire) != number) {
    return nullptr;
  }
  Slot& slot = slots[number % kSlots];
  const int64_t now_ns = MonotonicNs();
  slot.reported_ns.store(now_ns, std::memory_order_relaxed);
  KeepBest(slot.max_offset_ns, now_ns - static_cast<int64_t>(gpu_ns), std::less());
  return &slot;
}

// Calls `visit` with each run's number and slot, and frees the slot if that returns true.
template <typename Visit>
void FreeSlotsIf(Visit visit) {
  const size_t used = std::min<uint64_t>(last_number.load(std::memory_order_relaxed) + 1, kSlots);
  for (size_t i = 0; i < used; ++i) {
    const uint64_t number = numbers[i].load(std::memory_order_acquire);
    if (number == kFree || number == kBeingWritten) continue;
    if (visit(number, slots[i])) numbers[i].store(kFree, std::memory_order_release);
  }
}

}  // namespace

uint64_t AddRun(const Launch& launch) {
  const uint64_t number = last_number.fetch_add(1, std::memory_order_relaxed) + 1;
  if (uint64_t expected = kFree; !numbers[number % kSlots].compare_exchange_strong(
          expected, kBeingWritten, std::memory_order_acquire)) {
    without_room.fetch_add(1, std::memory_order_relaxed);
    return 0;
  }
  Slot& slot = slots[number % kSlots];
  std::memcpy(slot.launch, &launch, sizeof launch);
  slot.gpu_start_ns.store(std::numeric_limits<int64_t>::max(), std::memory_order_relaxed);
  slot.gpu_end_ns.store(0, std::memory_order_relaxed);
  slot.max_offset_ns.store(std::numeric_limits<int64_t>::max(), std::memory_order_relaxed);
  slot.started.store(0, std::memory_order_relaxed);
  slot.ended.store(0, std::memory_order_relaxed);
  numbers[number % kSlots].store(number, std::memory_order_release);
  return number;
}

void StartChannel(uint64_t number, uint64_t gpu_ns) {
  Slot* slot = NoteReport(number, gpu_ns);
  if (slot == nullptr) return;
  KeepBest(slot->gpu_start_ns, static_cast<int64_t>(gpu_ns), std::less());
  slot->started.fetch_add(1, std::memory_order_relaxed);
}

void EndChannel(uint64_t number, uint64_t gpu_ns) {
  Slot* slot = NoteReport(number, gpu_ns);
  if (slot == nullptr) return;
  KeepBest(slot->gpu_end_ns, static_cast<int64_t>(gpu_ns), std::greater());
  slot->ended.fetch_add(1, std::memory_order_release);
}

TakenRuns TakeRuns() {
  TakenRuns taken{.without_room = without_room.exchange(0, std::memory_order_relaxed)};
  const int64_t now_ns = MonotonicNs();
  const uint64_t newest = last_number.load(std::memory_order_relaxed);
  FreeSlotsIf([&](uint64_t number, const Slot& slot) {
    Run run;
    std::memcpy(&run.launch, slot.launch, sizeof run.launch);
    const uint32_t ended = slot.ended.load(std::memory_order_acquire);
    const bool has_all = run.launch.channels > 0 && ended >= run.launch.channels;
    if (ended > 0 && ended == slot.started.load(std::memory_order_relaxed) &&
        (has_all || now_ns - slot.reported_ns.load(std::memory_order_relaxed) >= kQuietNs)) {
      run.gpu_start_ns = slot.gpu_start_ns.load(std::memory_order_relaxed);
      run.gpu_end_ns = slot.gpu_end_ns.load(std::memory_order_relaxed);
      run.max_offset_ns = slot.max_offset_ns.load(std::memory_order_relaxed);
      taken.finished.push_back(run);
      return true;
    }
    if (number + (kSlots / 2) > newest) return false;
    ++taken.without_times;
    return true;
  });
  return taken;
}

void DiscardRuns() {
  FreeSlotsIf([](uint64_t /*number*/, const Slot& /*slot*/) { return true; });
  without_room.store(0, std::memory_order_relaxed);
}

}  // namespace profctl::agent::nccl
