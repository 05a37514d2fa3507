// A fixed number of slots that any thread takes and returns without a lock. The slot returned
// last is taken first, so a lightly used pool touches little memory.

#ifndef PROFCTL_AGENT_RECORD_SLOT_POOL_H_
#define PROFCTL_AGENT_RECORD_SLOT_POOL_H_

#include <atomic>
#include <cstdint>
#include <optional>

#include "agent/os/mapped_array.h"

namespace profctl::agent {

template <typename Slot>
class SlotPool {
 public:
  explicit SlotPool(uint32_t capacity) : capacity_(capacity), slots_(capacity), next_(capacity) {}

  bool ok() const { return slots_.ok() && next_.ok(); }
  uint32_t capacity() const { return capacity_; }

  // No slot at or above this index has ever been taken. Relaxed: it only bounds a scan, and each
  // slot says for itself whether it is in use.
  uint32_t touched() const { return touched_.load(std::memory_order_relaxed); }

  Slot& operator[](uint32_t index) const { return slots_[index]; }

  std::optional<uint32_t> Take() {
    if (const std::optional<uint32_t> returned = TakeReturned()) return returned;
    // Relaxed: nobody has written to a slot that was never taken.
    uint32_t fresh = touched();
    while (fresh < capacity_) {
      if (touched_.compare_exchange_weak(fresh, fresh + 1, std::memory_order_relaxed)) return fresh;
    }
    return std::nullopt;
  }

  // Takes only a slot that has been used before.
  std::optional<uint32_t> TakeReturned() {
    uint64_t head = head_.load(std::memory_order_acquire);
    while (Link(head) != 0) {
      const uint32_t index = Link(head) - 1;
      // Relaxed: if another thread took the slot meanwhile, the exchange fails on the count.
      const uint32_t next = next_[index].load(std::memory_order_relaxed);
      if (head_.compare_exchange_weak(head, Replace(head, next), std::memory_order_acquire)) {
        return index;
      }
    }
    return std::nullopt;
  }

  void Return(uint32_t index) {
    // Relaxed: the exchange below publishes the link along with the slot.
    uint64_t head = head_.load(std::memory_order_relaxed);
    do {
      next_[index].store(Link(head), std::memory_order_relaxed);
    } while (!head_.compare_exchange_weak(head, Replace(head, index + 1), std::memory_order_release,
                                          std::memory_order_relaxed));
  }

 private:
  // A link is an index plus one, or 0 for none. The head's upper half counts its changes, so that
  // a thread which slept through a take and a return of the same slot notices.
  static uint32_t Link(uint64_t head) { return static_cast<uint32_t>(head); }
  static uint64_t Replace(uint64_t head, uint32_t link) {
    return (((head >> 32) + 1) << 32) | link;
  }

  const uint32_t capacity_;
  MappedArray<Slot> slots_;
  MappedArray<std::atomic<uint32_t>> next_;
  std::atomic<uint64_t> head_ = 0;
  std::atomic<uint32_t> touched_ = 0;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_RECORD_SLOT_POOL_H_
