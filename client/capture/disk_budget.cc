#include "client/capture/disk_budget.h"

#include <algorithm>
#include <filesystem>
#include <limits>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace profctl::client {
namespace {

// More than the file adds to a record's payload.
constexpr uint64_t kRecordBytes = 16;

}  // namespace

uint64_t FreeBytes(const std::string& path) {
  std::error_code unknown;
  const std::filesystem::space_info space = std::filesystem::space(path, unknown);
  // A file system without a size, such as ramfs, reports 0 for everything.
  return unknown || space.capacity == 0 ? std::numeric_limits<uint64_t>::max() : space.available;
}

uint64_t BytesToKeepFree(const std::string& path, uint64_t earlier_bytes) {
  return (FreeBytes(path) / 4) + (earlier_bytes / 4);
}

DiskBudget::DiskBudget(const std::string& path, uint64_t earlier_bytes, size_t workers) {
  const uint64_t keep_free_bytes = BytesToKeepFree(path, earlier_bytes);
  const uint64_t bytes = std::max(FreeBytes(path), keep_free_bytes) - keep_free_bytes;
  pool_bytes_ = bytes / 3;
  share_bytes_ = (bytes - pool_bytes_) / std::max<size_t>(workers, 1);
  shares_.assign(workers, share_bytes_);
}

absl::Status DiskBudget::Take(size_t worker, uint64_t bytes) {
  bytes += kRecordBytes;
  const uint64_t own = std::min(bytes, shares_[worker]);
  if (bytes - own > pool_bytes_) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the worker sent more than its share of the disk's free space, which is ",
                     FormatBytes(share_bytes_)));
  }
  shares_[worker] -= own;
  pool_bytes_ -= bytes - own;
  return absl::OkStatus();
}

}  // namespace profctl::client
