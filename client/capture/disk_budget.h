// Divides a disk's free space among the workers of a capture, so that no number of them can fill it
// or take another's room. Each has a share of its own, and beyond that draws on a common pool.
// docs/reference/limits.md states the sizes. Not thread-safe.

#ifndef PROFCTL_CLIENT_CAPTURE_DISK_BUDGET_H_
#define PROFCTL_CLIENT_CAPTURE_DISK_BUDGET_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace profctl::client {

// The free space on the disk that holds `path`, or the largest number if that is unknown.
uint64_t FreeBytes(const std::string& path);

// How much of that space captures leave to the disk's other users, and to their own files' ends.
// The `earlier_bytes` of a series of captures count as free, so the series leaves as much as one.
uint64_t BytesToKeepFree(const std::string& path, uint64_t earlier_bytes = 0);

class DiskBudget {
 public:
  // The budget is the free space at `path`, less BytesToKeepFree.
  DiskBudget(const std::string& path, uint64_t earlier_bytes, size_t workers);

  // Takes room for a record with a payload of `bytes`, or fails with ResourceExhausted.
  absl::Status Take(size_t worker, uint64_t bytes);

 private:
  std::vector<uint64_t> shares_;  // What is left of each.
  uint64_t share_bytes_;
  uint64_t pool_bytes_;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_CAPTURE_DISK_BUDGET_H_
