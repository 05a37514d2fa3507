// One of the fleet's simulated workers: who it is, its clock, and the chunks of its part in a job.
// Not thread-safe.

#ifndef PROFCTL_TESTS_E2E_SCALE_ENDPOINT_H_
#define PROFCTL_TESTS_E2E_SCALE_ENDPOINT_H_

#include <cstdint>
#include <string>

#include "profctl/v1/capture.pb.h"
#include "trace/chunk/chunk_encoder.h"

namespace profctl::testing {

// Times are true ones, on MonotonicNs, unless a name says otherwise.
struct Endpoint {
  Endpoint(int rank, int world_size, std::string fault);

  int64_t ClockAt(int64_t ns) const;
  int64_t TrueTimeOf(int64_t clock_ns) const;
  void Describe(v1::Worker& worker) const;
  // A job of 64 ranks, or of a larger multiple of 32, has tensor, pipeline and data-parallel
  // groups.
  bool has_groups() const { return world_size >= 64 && world_size % 32 == 0; }

  int rank;
  int world_size;
  std::string fault;  // One of hostile.h's, or empty.
  int port = 0;
  int64_t offset_ns;
  int drift_ppm;
};

// Every rank takes kSteps steps of 100 spans, and waits in each for kStraggler's load_batch.
struct Job {
  static constexpr int kSteps = 100;
  static constexpr int kStraggler = 5;

  int64_t StartOf(int step) const { return start_ns + (step * step_ns); }
  void Encode(const Endpoint& endpoint, int step, trace::ChunkEncoder& encoder) const;
  // Of the steps from `first` up to `end`.
  std::string Summarize(const Endpoint& endpoint, int first, int end) const;

  int64_t start_ns = 0;
  int64_t step_ns = 0;
};

}  // namespace profctl::testing

#endif  // PROFCTL_TESTS_E2E_SCALE_ENDPOINT_H_
