// What job to simulate, and what is wrong with it. The same spec always gives the same job.

#ifndef PROFCTL_TESTS_SUPPORT_JOB_SPEC_H_
#define PROFCTL_TESTS_SUPPORT_JOB_SPEC_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace profctl::testing {

enum class Topology : uint8_t {
  kData,      // One blocking all-reduce in each step.
  kPytorch,   // Steps and collectives on lanes, and buckets that overlap the backward phase.
  kTensor,    // Groups of consecutive ranks that meet in each layer, crossed with data parallelism.
  kPipeline,  // Four stages with a role each, in replicas. A rank's stage is its number modulo 4.
  kUnmarked,  // As kData, but the all-reduce is a plain span.
  kRoles,     // The first half of the ranks train, and the rest do lighter work and wait for them.
};
inline constexpr std::string_view kTopologyNames[] = {"data",     "pytorch",  "tensor",
                                                      "pipeline", "unmarked", "roles"};

enum class FaultKind : uint8_t {
  kCompute,  // This fault and the next two each slow one rank.
  kBlocked,
  kPreempted,
  kSeveral,  // Two to four ranks that are slow in the same way.
  kGc,       // In most steps some rank pauses to collect garbage.
  kUneven,   // Each replica's matmuls vary from step to step, and `size` is their deviation.
  kStall,    // One rank is blocked in one or two steps.
  kStage,    // More compute on every rank of one stage.
  kInput,    // Every rank is blocked while it reads.
  kLink,     // Every transfer in which one rank takes part is slower.
};
inline constexpr std::string_view kFaultKindNames[] = {"compute", "blocked", "preempted", "several",
                                                       "gc",      "uneven",  "stall",     "stage",
                                                       "input",   "link"};

// The function in which a fault's extra compute is sampled.
inline constexpr std::string_view kHotFunction = "slow_path";

struct Fault {
  FaultKind kind = FaultKind::kCompute;
  double size = 0.2;  // The time that it adds in the mean step, as a share of JobSpec::step_ns.
  std::vector<int> ranks;  // These two are drawn from the seed where empty.
  std::string where;
};

struct JobSpec {
  uint64_t seed = 1;
  int ranks = 8;
  int steps = 50;  // The number of whole steps. One more is cut at each edge of the window.
  Topology topology = Topology::kData;
  std::vector<Fault> faults;
  int64_t step_ns = 0;  // About how long a healthy step takes. 0 draws it from 10 to 60 ms.
  bool noise = true;    // Without it, the clocks too are exact.
  int fillers = 0;      // Small spans in each step of each rank. Each adds 250 ns to the step.
  bool samples = false;
  bool allocations = false;

  // Flaws of the capture rather than of the job.
  int64_t clock_error_ns = 0;  // If set, every clock's bound. The true error is anywhere within it.
  int unreachable_rank = -1;
  int dropping_rank = -1;  // It drops every span inside three steps out of four.
};

}  // namespace profctl::testing

#endif  // PROFCTL_TESTS_SUPPORT_JOB_SPEC_H_
