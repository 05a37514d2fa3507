// A zeroed array straight from the kernel. It costs no memory until it is touched, and a forked
// child gets none of it, so the parent takes no copy-on-write faults in it either.

#ifndef PROFCTL_AGENT_OS_MAPPED_ARRAY_H_
#define PROFCTL_AGENT_OS_MAPPED_ARRAY_H_

#include <sys/mman.h>

#include <cstddef>

namespace profctl::agent {

template <typename T>
class MappedArray {
 public:
  explicit MappedArray(size_t size) : bytes_(size * sizeof(T)) {
    void* memory = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return;
    // Both hints only save work, so it is no error if the kernel lacks them.
    madvise(memory, bytes_, MADV_WIPEONFORK);
    madvise(memory, bytes_, MADV_NOHUGEPAGE);
    data_ = static_cast<T*>(memory);
  }
  MappedArray(const MappedArray&) = delete;
  MappedArray& operator=(const MappedArray&) = delete;
  ~MappedArray() {
    if (data_ != nullptr) munmap(data_, bytes_);
  }

  // False if the kernel refused.
  bool ok() const { return data_ != nullptr; }

  T& operator[](size_t index) const { return data_[index]; }

 private:
  size_t bytes_;
  T* data_ = nullptr;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_OS_MAPPED_ARRAY_H_
