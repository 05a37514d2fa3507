// What a worker says about itself on the wire. Thread-safe.

#ifndef PROFCTL_SERVER_DESCRIPTION_H_
#define PROFCTL_SERVER_DESCRIPTION_H_

#include "agent/clock.h"

namespace profctl::v1 {
class Progress;
class Worker;
}  // namespace profctl::v1

namespace profctl::server {

void DescribeWorker(v1::Worker& worker);

void DescribeProgress(const agent::Clock& clock, v1::Progress& progress);

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_DESCRIPTION_H_
