#include "agent/arena.h"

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

// Highest first, so that the lowest are taken first.
void ReturnAll(SlotPool<Buffer>& buffers, std::vector<uint32_t>& indices) {
  std::ranges::sort(indices, std::greater());
  for (const uint32_t index : indices) buffers.Return(index);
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
  while (const std::optional<uint32_t> index = buffers.TakeReturned()) taken.push_back(*index);
  std::ranges::sort(taken);
  for (size_t first = 0, end = 0; first < taken.size(); first = end) {
    while (end < taken.size() && taken[end] - taken[first] == end - first) ++end;
    madvise(&buffers[taken[first]], (end - first) * sizeof(Buffer), MADV_DONTNEED);
  }
  ReturnAll(buffers, taken);
}

}  // namespace profctl::agent
