#include "agent/record/arena.h"

#include <sys/mman.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

namespace profctl::agent {
namespace {

constexpr uint32_t kAsyncSlotsPerBuffer = 8;
// What a thread that does nothing but record fills between two passes of the drain.
constexpr size_t kWarmBuffers = (8 << 20) / sizeof(Buffer);

// Returns the highest index first, so that the lowest is taken first.
void ReturnAll(SlotPool<Buffer>& buffers, std::vector<uint32_t>& indices) {
  std::ranges::sort(indices, std::greater());
  for (const uint32_t index : indices) buffers.Return(index);
}

void GiveToKernel(SlotPool<Buffer>& buffers, std::vector<uint32_t>& taken) {
  std::ranges::sort(taken);
  for (size_t first = 0, end = 0; first < taken.size(); first = end) {
    while (end < taken.size() && taken[end] - taken[first] == end - first) ++end;
    madvise(&buffers[taken[first]], (end - first) * sizeof(Buffer), MADV_DONTNEED);
  }
}

}  // namespace

Arena::Arena(size_t buffer_bytes)
    : buffers(buffer_bytes / sizeof(Buffer)),
      logs(buffers.capacity()),
      async_slots(buffers.capacity() * kAsyncSlotsPerBuffer) {}

void Arena::WarmBuffers() {
  std::vector<uint32_t> taken;
  taken.reserve(kWarmBuffers);
  while (taken.size() < kWarmBuffers) {
    const std::optional<uint32_t> index = buffers.Take();
    if (!index) break;
    buffers[*index].words[0] = 0;
    taken.push_back(*index);
  }
  ReturnAll(buffers, taken);
}

void Arena::ReleaseBuffers() {
  std::vector<uint32_t> taken;
  taken.reserve(buffers.touched());
  while (taken.size() < taken.capacity()) {
    const std::optional<uint32_t> index = buffers.TakeReturned();
    if (!index) break;
    taken.push_back(*index);
  }
  GiveToKernel(buffers, taken);
  ReturnAll(buffers, taken);
}

void Arena::SetAside(size_t bytes) {
  const size_t count = bytes / sizeof(Buffer);
  if (count == set_aside.size()) return;
  ReturnAll(buffers, set_aside);
  set_aside = {};
  if (count == 0) return;
  // Skip the warm buffers, which come first, and leave them to the threads. Half of the pool also
  // stays available to them at any moment.
  const size_t warm = std::min<size_t>(kWarmBuffers, buffers.capacity() / 4);
  std::vector<uint32_t> taken;
  taken.reserve(warm + count);
  set_aside.reserve(count);
  while (taken.size() < warm + count) {
    const std::optional<uint32_t> index = buffers.Take();
    if (!index) break;
    taken.push_back(*index);
  }
  set_aside.assign(taken.end() - std::min(count, taken.size()), taken.end());
  taken.resize(taken.size() - set_aside.size());
  ReturnAll(buffers, taken);
  GiveToKernel(buffers, set_aside);
}

}  // namespace profctl::agent
