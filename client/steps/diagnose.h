// Judges a job's recent past from its workers' step summaries. It runs on the calling thread.

#ifndef PROFCTL_CLIENT_STEPS_DIAGNOSE_H_
#define PROFCTL_CLIENT_STEPS_DIAGNOSE_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "analysis/summary/summary.h"
#include "client/steps/answers.h"
#include "client/transport/targets.h"

namespace profctl::client {

struct DiagnoseOptions {
  Targets targets;
  uint32_t steps = kDefaultSummarySteps;
  analysis::SummaryOptions summary;
  std::optional<std::string> path;  // Where to save the summaries.
};

struct Diagnosis {
  // InvalidArgument means bad usage. After any failure, the summary has only the workers.
  absl::Status status;
  analysis::Summary summary;
  std::vector<rpc::Address> addresses;  // Of the summary's workers.
};

// It ends once `interrupts` is not 0.
Diagnosis Diagnose(const DiagnoseOptions& options, const std::atomic<int>& interrupts);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_STEPS_DIAGNOSE_H_
