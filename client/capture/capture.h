// Captures workers into one file: finds them, measures their clocks, starts them together and
// writes what they send. A worker that fails costs only its own data.
//
//   CaptureOptions options{.targets = targets, .duration_ns = 5'000'000'000, .path = "job.pctl"};
//   CaptureResult result = Capture(options, interrupts, [](const CaptureProgress&) {});
//
// It runs on the calling thread.

#ifndef PROFCTL_CLIENT_CAPTURE_CAPTURE_H_
#define PROFCTL_CLIENT_CAPTURE_CAPTURE_H_

#include <atomic>

#include "absl/functional/function_ref.h"
#include "client/capture/capture_options.h"
#include "client/capture/outcome.h"

namespace profctl::client {

// Another thread or a signal handler may raise `interrupts`: at 1 the capture ends early and keeps
// everything, and at 2 it no longer waits for workers. `report` is called about ten times a second.
CaptureResult Capture(const CaptureOptions& options, const std::atomic<int>& interrupts,
                      absl::FunctionRef<void(const CaptureProgress&)> report);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_CAPTURE_CAPTURE_H_
