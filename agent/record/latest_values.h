// Keeps the last kCount values that were added, in memory that starts as zeros. One thread adds at
// a time, and any may read without holding that one up.

#ifndef PROFCTL_AGENT_RECORD_LATEST_VALUES_H_
#define PROFCTL_AGENT_RECORD_LATEST_VALUES_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace profctl::agent {

template <typename Value, size_t kCount>
class LatestValues {
 public:
  void Add(const Value& value) {
    // Relaxed: whatever lets one thread add at a time also orders them.
    const uint64_t count = count_.load(std::memory_order_relaxed);
    const auto words = std::bit_cast<Words>(value);
    for (size_t i = 0; i < words.size(); ++i) {
      std::atomic_ref(slots_[count % kSlots][i]).store(words[i], std::memory_order_release);
    }
    count_.store(count + 1, std::memory_order_release);
  }

  // How many have ever been added.
  uint64_t count() const { return count_.load(std::memory_order_acquire); }

  // Those of the values from index `first` up to `end` that are still kept, oldest first.
  std::vector<Value> Read(uint64_t first, uint64_t end) const {
    first = std::max(first, end - std::min<uint64_t>(end, kCount));
    std::vector<Value> values;
    values.reserve(end - std::min(first, end));
    for (uint64_t index = first; index < end; ++index) {
      Words words;
      for (size_t i = 0; i < words.size(); ++i) {
        words[i] = std::atomic_ref(slots_[index % kSlots][i]).load(std::memory_order_acquire);
      }
      // The writer has begun to replace it, and so all before it.
      if (count() >= index + kSlots) {
        values.clear();
      } else {
        values.push_back(std::bit_cast<Value>(words));
      }
    }
    return values;
  }
  std::vector<Value> Read() const { return Read(0, count()); }

 private:
  using Words = std::array<uint64_t, sizeof(Value) / sizeof(uint64_t)>;
  // The spare ones let a reader finish while the writer goes on.
  static constexpr size_t kSlots = kCount + 16;

  std::atomic<uint64_t> count_;
  mutable Words slots_[kSlots]{};
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_RECORD_LATEST_VALUES_H_
