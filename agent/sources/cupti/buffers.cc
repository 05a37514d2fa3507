#include "agent/sources/cupti/buffers.h"

#include <algorithm>
#include <new>
#include <utility>

#include "absl/base/no_destructor.h"
#include "agent/record/this_thread.h"
#include "base/system_clock.h"

namespace profctl::agent::gpu {
namespace {

// Before CUDA 12.9, CUPTI can crash when it is given no buffer.
constexpr uint32_t kFirstVersionToRefuse = 27;
constexpr size_t kSpareBytes = 16 << 10;

// Each thread may have one of its own, and a running kernel holds back all of its buffer. So there
// are many. malloc's alignment is more than the 8 that records need.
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
  for (auto& [buffer, loan] : loans_) loan.counted = false;
}

// A forked child may have inherited the lock held, and records nothing.
void Buffers::Request(uint8_t** buffer, size_t* size, size_t* max_records) noexcept {
  *buffer = nullptr;
  *size = *max_records = 0;
  if (!InForkedChild()) {
    Get().Lend(*buffer, *size);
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

void Buffers::Lend(uint8_t*& buffer, size_t& size) {
  const MutexLock lock(mutex_);
  const bool spare = used_bytes_ + BufferBytes(limit_bytes_) > limit_bytes_;
  if (spare && library_->version >= kFirstVersionToRefuse) return;
  const Loan loan{spare ? kSpareBytes : BufferBytes(limit_bytes_), MonotonicNs(), !spare, spare};
  auto* bytes = static_cast<uint8_t*>(std::malloc(loan.size));
  if (bytes == nullptr) return;
  try {
    loans_[bytes] = loan;
  } catch (const std::bad_alloc&) {
    std::free(bytes);
    return;
  }
  if (loan.counted) used_bytes_ += loan.size;
  buffer = bytes;
  size = loan.size;
}

void Buffers::TakeBack(uint8_t* buffer, size_t valid_bytes) {
  Full full;
  {
    const MutexLock lock(mutex_);
    const auto found = loans_.extract(buffer);
    if (found.empty()) return;  // An earlier profiler lent it.
    const Loan& loan = found.mapped();
    full = {{buffer, std::free}, loan.size, std::min(valid_bytes, loan.size), loan.lent_ns};
    if (loan.counted) used_bytes_ -= loan.size;
    if (limit_bytes_ == 0) return;
    // One from before this capture may have been filled during it.
    if (!loan.spare) {
      try {
        full_.push_back(std::move(full));
        used_bytes_ += loan.size;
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

size_t Buffers::LentBefore(int64_t ns) const {
  const MutexLock lock(mutex_);
  return std::ranges::count_if(loans_, [ns](const auto& entry) {
    return entry.second.counted && entry.second.lent_ns <= ns;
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

}  // namespace profctl::agent::gpu
