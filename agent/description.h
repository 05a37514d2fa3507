// What a worker says about itself on the wire. Thread-safe.

#ifndef PROFCTL_AGENT_DESCRIPTION_H_
#define PROFCTL_AGENT_DESCRIPTION_H_

#include "agent/clock.h"

namespace profctl::v1 {
class Progress;
class Worker;
}  // namespace profctl::v1

namespace profctl::agent {

void DescribeWorker(v1::Worker& worker);

void DescribeProgress(const Clock& clock, v1::Progress& progress);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_DESCRIPTION_H_
