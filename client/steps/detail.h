// Takes a closer look at the workers that a diagnosis suspects.

#ifndef PROFCTL_CLIENT_STEPS_DETAIL_H_
#define PROFCTL_CLIENT_STEPS_DETAIL_H_

#include <string>

#include "absl/status/status.h"
#include "client/capture/capture_options.h"
#include "client/steps/diagnose.h"

namespace profctl::client {

// A capture of the suspects and a few peers, or a snapshot of a job that hangs. It lacks the path.
CaptureOptions PlanDetail(const Diagnosis& diagnosis, const Targets& targets);

// Adds what the capture at `path` shows to the summary.
absl::Status AddDetail(const std::string& path, analysis::Summary& summary);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_STEPS_DETAIL_H_
