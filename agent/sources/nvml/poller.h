// The thread that makes every call to CUDA's driver and NVML, so that no other waits for them. The
// first request starts it, and it sleeps between requests. A process has one, so a driver that
// hangs holds one thread however many captures follow. It shares the job's descriptors, as the
// driver needs, and so reads no file itself. Thread-safe, and nothing here blocks.

#ifndef PROFCTL_AGENT_SOURCES_NVML_POLLER_H_
#define PROFCTL_AGENT_SOURCES_NVML_POLLER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "agent/sources/nvml/devices.h"
#include "trace/model/step_summary.h"

namespace profctl::agent::nvml {

// Asks for one round of readings, and returns its number. Requests that wait share a round.
uint64_t RequestRound(const std::string& driver);

struct Polled {
  uint64_t checked_round = 0;  // The last round that has found out `uses_cuda`.
  uint64_t finished_round = 0;
  bool uses_cuda = false;
  std::string model;              // Of the first GPU in use.
  absl::Status status;            // That of the last finished round.
  std::vector<Reading> readings;  // Those of the last finished round, which are given only once.
};

Polled TakePolled();

// The last round that finished, whoever asked for it.
struct LastRound {
  std::string driver;   // Empty before the first request.
  int64_t time_ns = 0;  // On MonotonicNs, or 0.
  trace::GpuState state;
};
LastRound ReadLastRound();

}  // namespace profctl::agent::nvml

#endif  // PROFCTL_AGENT_SOURCES_NVML_POLLER_H_
