// What a capture tells its caller, while it runs and at its end.

#ifndef PROFCTL_CLIENT_CAPTURE_OUTCOME_H_
#define PROFCTL_CLIENT_CAPTURE_OUTCOME_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "trace/model/capture_info.h"

namespace profctl::client {

struct CaptureProgress {
  int64_t elapsed_ns = 0;
  size_t recording = 0;
  size_t workers = 0;
  size_t steps = 0;  // How many of num_steps have been recorded.
  uint64_t events = 0;
  uint64_t bytes = 0;
};

struct CaptureResult {
  // OK if the file is at its path and valid, though perhaps partial. InvalidArgument is a fault
  // in the options.
  absl::Status status;
  // The workers as they were when the capture ended. For the clocks and windows, read the file.
  std::vector<trace::WorkerInfo> workers;
  std::vector<std::string> warnings;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_CAPTURE_OUTCOME_H_
