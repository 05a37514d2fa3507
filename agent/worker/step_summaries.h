// Puts the process's step summaries into their message. Thread-safe, and nothing here waits.

#ifndef PROFCTL_AGENT_WORKER_STEP_SUMMARIES_H_
#define PROFCTL_AGENT_WORKER_STEP_SUMMARIES_H_

#include <cstddef>
#include <cstdint>

#include "agent/record/clock.h"

namespace profctl::v1 {
class StepSummaries;
}  // namespace profctl::v1

namespace profctl::agent {

// The last `count` steps between those times on `clock`, and the state of the GPUs.
void DescribeSteps(const Clock& clock, size_t count, int64_t from_ns, int64_t until_ns,
                   v1::StepSummaries& out);
void DescribeStepHistory(const Clock& clock, v1::StepSummaries& out);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_WORKER_STEP_SUMMARIES_H_
