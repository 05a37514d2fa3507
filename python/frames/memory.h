// Two ways to read the interpreter's memory, with one interface. View gives `size` bytes that stay
// valid until the next call, or null.

#ifndef PROFCTL_PYTHON_FRAMES_MEMORY_H_
#define PROFCTL_PYTHON_FRAMES_MEMORY_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "agent/unwind/memory_copy.h"

namespace profctl::frames {

inline constexpr size_t kWord = sizeof(uint64_t);

inline uint64_t Address(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

inline constexpr size_t kMaxViewBytes = 512;

template <typename T>
T Field(const char* object, size_t offset) {
  T value;
  std::memcpy(&value, object + offset, sizeof value);
  return value;
}

// Zero if it cannot be read.
template <typename T, typename Memory>
T Load(Memory& memory, uint64_t address) {
  const char* view = memory.View(address, sizeof(T));
  return view != nullptr ? Field<T>(view, 0) : T{};
}

// For a thread that reads its own stack from inside a call, when the frames are in order and keep
// their code alive.
struct TrustedMemory {
  static const char* View(uint64_t address, size_t /*size*/) {
    return reinterpret_cast<const char*>(address);  // NOLINT(performance-no-int-to-ptr)
  }
};

// For state that may be half written, or freed. A copy costs a system call, so nearby bytes are
// copied and cached too.
class CheckedMemory {
 public:
  // An object's contents follow its head, and a frame's callers mostly come before it.
  enum class Nearby : uint8_t { kAfter, kBefore };

  explicit CheckedMemory(const agent::MemoryCopier& copier, Nearby nearby = Nearby::kAfter)
      : copier_(copier), nearby_(nearby) {}

  const char* View(uint64_t address, size_t size) {
    if (!Holds(address, size)) {
      const size_t in_page = address % agent::kCopyPageBytes;
      const size_t before =
          nearby_ == Nearby::kBefore ? std::min(in_page, kMaxViewBytes - size) : 0;
      const size_t rest_of_page = agent::kCopyPageBytes - in_page;
      start_ = address - before;
      size_ = copier_.Copy(start_, std::min(before + std::max(size, rest_of_page), kMaxViewBytes),
                           copy_);
      if (!Holds(address, size)) return nullptr;
    }
    return copy_ + (address - start_);
  }

 private:
  bool Holds(uint64_t address, size_t size) const {
    return size <= size_ && address - start_ <= size_ - size;
  }

  const agent::MemoryCopier copier_;
  const Nearby nearby_;
  uint64_t start_ = 0;
  size_t size_ = 0;
  char copy_[kMaxViewBytes];
};

}  // namespace profctl::frames

#endif  // PROFCTL_PYTHON_FRAMES_MEMORY_H_
