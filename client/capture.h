// Captures workers into one file: finds them, measures their clocks, starts them together and
// writes what they send. A worker that fails costs only its own data.
//
//   CaptureOptions options{.targets = targets, .duration_ns = 5'000'000'000, .path = "job.pctl"};
//   CaptureResult result = Capture(options, interrupts, [](const CaptureProgress&) {});
//
// It runs on the calling thread.

#ifndef PROFCTL_CLIENT_CAPTURE_H_
#define PROFCTL_CLIENT_CAPTURE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "client/capture_options.h"
#include "trace/capture_info.h"

namespace profctl::client {

struct CaptureProgress {
  int64_t elapsed_ns = 0;
  size_t recording = 0;
  size_t workers = 0;
  size_t steps = 0;  // Of num_steps.
  uint64_t events = 0;
  uint64_t bytes = 0;
};

struct CaptureResult {
  // OK if the file is at its path and valid, though perhaps partial. InvalidArgument is a fault
  // in the options.
  absl::Status status;
  // As far as the capture came. For the clocks and windows, read the file.
  std::vector<trace::WorkerInfo> workers;
  std::vector<std::string> warnings;
};

// Another thread or a signal handler may raise `interrupts`: at 1 the capture ends early and keeps
// everything, and at 2 it no longer waits for workers. `report` is called about ten times a second.
CaptureResult Capture(const CaptureOptions& options, const std::atomic<int>& interrupts,
                      absl::FunctionRef<void(const CaptureProgress&)> report);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_CAPTURE_H_
