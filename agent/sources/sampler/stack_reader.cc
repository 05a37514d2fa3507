#include "agent/sources/sampler/stack_reader.h"

#include <unistd.h>

#include <utility>

#include "agent/unwind/native_stack.h"

namespace profctl::agent {
namespace {

constexpr size_t kNativeRoom = 8 << 10;
constexpr size_t kBlockedCopyBytes = 32 << 10;

}  // namespace

SampledStack StackReader::ReadBlocked(const KernelEntry& entry) {
  const MemoryCopier* copier = python_.copier();
  if (copier == nullptr || entry.known == 0) return {.whole = false};
  copy_.resize(kBlockedCopyBytes);
  const size_t bytes = copier->Copy(entry.registers[kStackPointer], copy_.size(), copy_.data());
  return Unwind({entry.registers, {copy_.data(), bytes}, entry.known});
}

// The copy comes once the thread has run for a moment.
SampledStack StackReader::ReadRunning(uint32_t tid) {
  SampledStack stack{.whole = false};
  if (!running_.Ask(tid)) return stack;
  bool came = false;
  for (const int pause_us : {200, 1000}) {
    usleep(pause_us);
    running_.Take([&](uint32_t /*tid*/, const StackCopy& copy) {
      stack = Unwind(copy);
      came = true;
    });
    if (came) break;
  }
  running_.Forget(tid);
  return stack;
}

SampledStack StackReader::Unwind(const StackCopy& stack) {
  code_map_.BeginPass();
  NativeStack native = UnwindStack(code_map_, python_.copier(), stack, kNativeRoom);
  return {std::move(native.frames), native.whole};
}

}  // namespace profctl::agent
