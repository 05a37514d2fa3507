#include "agent/sources/cupti/buffers.h"

#include <algorithm>
#include <new>
#include <utility>

#include "absl/base/no_destructor.h"
#include "agent/record/this_thread.h"
#include "base/system_clock.h"

namespace profctl::agent::cupti {
namespace {

// Before CUDA 12.9, CUPTI can crash when it is given no buffer.
constexpr uint32_t kFirstVersionToRefuse = 27;
constexpr size_t kSpareBytes = 16 << 10;

// Buffers are small so that there can be many: each thread may have its own, and a running kernel
// holds back its whole buffer. malloc's alignment exceeds the 8 bytes that records need.
size_t BufferBytes(size_t limit_bytes) {
  return std::clamp<size_t>(limit_bytes / 80, 4 << 10, 1 << 20) / 8 * 8;
}

}  // namespace

Buffers& Buffers::Get() {
  static absl::NoDestructor<Buffers> buffers;
  return *buffers;
}

CUptiResult Buffers::Register(const Library& library) {
  if (library_ == nullptr) library_ = &library;
  return library.register_buffers(Request, Complete);
}

void Buffers::Open(size_t limit_bytes) {
  const MutexLock lock(mutex_);
  limit_bytes_ = limit_bytes;
  discarded_ = 0;
}

void Buffers::Close() {
  const MutexLock lock(mutex_);
  limit_bytes_ = used_bytes_ = 0;
  full_.clear();
  // CUPTI may still write to these. They may never come back, and must not starve later captures.
  for (auto& [buffer, issued] : outstanding_) issued.counted = false;
}

// A forked child may have inherited the lock held, and records nothing.
void Buffers::Request(uint8_t** buffer, size_t* size, size_t* max_records) noexcept {
  *buffer = nullptr;
  *size = *max_records = 0;
  if (!InForkedChild()) {
    Get().Issue(*buffer, *size);
  } else if (Get().library_->version < kFirstVersionToRefuse) {
    *buffer = static_cast<uint8_t*>(std::malloc(kSpareBytes));
    *size = *buffer != nullptr ? kSpareBytes : 0;
  }
}

void Buffers::Complete(CUcontext /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*size*/,
                       size_t valid_bytes) noexcept {
  if (InForkedChild()) {
    std::free(buffer);
  } else {
    Get().TakeBack(buffer, valid_bytes);
  }
}

void Buffers::Issue(uint8_t*& buffer, size_t& size) {
  const MutexLock lock(mutex_);
  const bool spare = used_bytes_ + BufferBytes(limit_bytes_) > limit_bytes_;
  if (spare && library_->version >= kFirstVersionToRefuse) return;
  const Issued issued{spare ? kSpareBytes : BufferBytes(limit_bytes_), MonotonicNs(), !spare,
                      spare};
  auto* bytes = static_cast<uint8_t*>(std::malloc(issued.size));
  if (bytes == nullptr) return;
  try {
    outstanding_[bytes] = issued;
  } catch (const std::bad_alloc&) {
    std::free(bytes);
    return;
  }
  if (issued.counted) used_bytes_ += issued.size;
  buffer = bytes;
  size = issued.size;
}

void Buffers::TakeBack(uint8_t* buffer, size_t valid_bytes) {
  Full full;
  {
    const MutexLock lock(mutex_);
    const auto found = outstanding_.extract(buffer);
    if (found.empty()) return;  // The buffer is an earlier profiler's.
    const Issued& issued = found.mapped();
    full = {{buffer, std::free}, issued.size, std::min(valid_bytes, issued.size), issued.issued_ns};
    if (issued.counted) used_bytes_ -= issued.size;
    if (limit_bytes_ == 0) return;
    // Keep even a buffer issued before this capture, since it may have been filled during it.
    if (!issued.spare) {
      try {
        full_.push_back(std::move(full));
        used_bytes_ += issued.size;
      } catch (const std::bad_alloc&) {
        ++discarded_;
      }
      return;
    }
  }
  uint64_t records = 0;
  CUpti_Activity* record = nullptr;
  while (library_->next_record(buffer, full.valid_bytes, &record) == CUPTI_SUCCESS) ++records;
  const MutexLock lock(mutex_);
  discarded_ += records;
}

std::optional<Buffers::Full> Buffers::TakeFull() {
  const MutexLock lock(mutex_);
  if (full_.empty()) return std::nullopt;
  Full full = std::move(full_.front());
  full_.pop_front();
  used_bytes_ -= full.size;
  return full;
}

size_t Buffers::OutstandingBefore(int64_t ns) const {
  const MutexLock lock(mutex_);
  return std::ranges::count_if(outstanding_, [ns](const auto& entry) {
    return entry.second.counted && entry.second.issued_ns <= ns;
  });
}

bool Buffers::Crowded() const {
  const MutexLock lock(mutex_);
  return used_bytes_ > limit_bytes_ / 2;
}

uint64_t Buffers::TakeDiscarded() {
  const MutexLock lock(mutex_);
  return std::exchange(discarded_, 0);
}

}  // namespace profctl::agent::cupti
