// Merges one worker's records, and keeps the lists in them within limits. What a record has past
// those is left out and named as a loss, and its other fields still count. Not thread-safe.

#ifndef PROFCTL_TRACE_FILE_WORKER_MERGE_H_
#define PROFCTL_TRACE_FILE_WORKER_MERGE_H_

#include <cstdint>
#include <string_view>

#include "profctl/v1/capture_file.pb.h"

namespace profctl::trace {

class WorkerMerge {
 public:
  // Any bytes are safe to pass.
  void Add(std::string_view payload);

  const v1::WorkerRecord& record() const { return record_; }
  // Whether a record was malformed, or had more than the limits allow.
  bool lacks_some() const { return lacks_some_; }

 private:
  v1::WorkerRecord record_;
  uint64_t weight_ = 0;
  bool lacks_some_ = false;
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_FILE_WORKER_MERGE_H_
