// Records PyTorch's CPU allocations by wrapping its allocator. PyTorch's own reporting covers one
// thread at a time, and is what torch.profiler uses.

#ifndef PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_ALLOCATOR_H_
#define PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_ALLOCATOR_H_

#include <c10/core/CPUAllocator.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "agent/bridge/bridge.h"

namespace profctl::pytorch {

// The size of each block that was allocated while recording, since a deleter gets only the address.
// Relaxed throughout: whatever passes a block to another thread also passes its entry.
class BlockSizes {
 public:
  bool Add(const void* address, size_t bytes) {
    for (size_t i = 0, at = Home(address); i < kProbes; ++i) {
      const void* none = nullptr;
      if (addresses_[at + i].load(std::memory_order_relaxed) == nullptr &&
          addresses_[at + i].compare_exchange_strong(none, address, std::memory_order_acquire)) {
        sizes_[at + i] = bytes;
        return true;
      }
    }
    return false;
  }

  // 0 for a block that is not known.
  size_t Take(const void* address) {
    for (size_t i = 0, at = Home(address); i < kProbes; ++i) {
      if (addresses_[at + i].load(std::memory_order_relaxed) != address) continue;
      const size_t bytes = sizes_[at + i];
      addresses_[at + i].store(nullptr, std::memory_order_release);
      return bytes;
    }
    return 0;
  }

  void Clear() {
    // Write only where needed: a page that is only read takes none of the process's memory.
    for (std::atomic<const void*>& address : addresses_) {
      if (address.load(std::memory_order_relaxed) != nullptr)
        address.store(nullptr, std::memory_order_relaxed);
    }
  }

 private:
  static constexpr int kBits = 18;
  static constexpr size_t kProbes = 32;

  static size_t Home(const void* address) {
    return (reinterpret_cast<uintptr_t>(address) * uint64_t{0x9e3779b97f4a7c15}) >> (64 - kBits);
  }

  std::atomic<const void*> addresses_[(1 << kBits) + kProbes];
  size_t sizes_[(1 << kBits) + kProbes];
};

// Tensors keep pointers to the allocator and its deleter, so it is never destroyed. It only
// forwards while nothing records.
class RecordingAllocator final : public c10::Allocator {
 public:
  // Returns false if the job's allocator cannot be wrapped. Only one thread at a time may call it.
  static bool Switch(bool on) {
    static RecordingAllocator& self = *new RecordingAllocator;
    if (on == (c10::GetCPUAllocator() == &self)) return true;
    if (on && (c10::GetCPUAllocator() != real || real_deleter == nullptr)) return false;
    // Blocks of an earlier recording would be freed in this one without having been allocated.
    if (on) sizes.Clear();
    c10::SetCPUAllocator(on ? &self : real);
    return on == (c10::GetCPUAllocator() == &self);
  }

  c10::DataPtr allocate(size_t bytes) override {
    c10::DataPtr block = real->allocate(bytes);
    if (profctl_is_recording(PROFCTL_KIND_MEMORY) == 0 || block.get() == nullptr ||
        !block.compare_exchange_deleter(real_deleter, Free)) {
      return block;
    }
    // A block that was freed without going through this allocator has left a stale entry.
    Forget(block.get());
    if (sizes.Add(block.get(), bytes)) {
      profctl_allocation(kName, block.get(), static_cast<int64_t>(bytes));
    } else {
      profctl_internal_count_dropped();
    }
    return block;
  }

  c10::DeleterFnPtr raw_deleter() const override { return Free; }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    real->copy_data(to, from, bytes);
  }

 private:
  static constexpr profctl_text kName{"cpu", 3};

  static void Forget(const void* address) {
    if (const size_t bytes = sizes.Take(address)) {
      profctl_allocation(kName, address, -static_cast<int64_t>(bytes));
    }
  }

  static void Free(void* address) {
    if (address != nullptr) Forget(address);
    real_deleter(address);
  }

  static inline c10::Allocator* const real = c10::GetCPUAllocator();
  static inline const c10::DeleterFnPtr real_deleter = real->raw_deleter();
  static inline BlockSizes sizes;
};

}  // namespace profctl::pytorch

#endif  // PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_ALLOCATOR_H_
