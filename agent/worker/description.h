// What a worker says about itself on the wire. Thread-safe.

#ifndef PROFCTL_AGENT_WORKER_DESCRIPTION_H_
#define PROFCTL_AGENT_WORKER_DESCRIPTION_H_

#include <cstddef>

#include "agent/record/clock.h"
#include "trace/model/capture_info.h"
#include "trace/model/thread_state.h"

namespace profctl::v1 {
class Dropped;
class Progress;
class Source;
class Thread;
class Worker;
}  // namespace profctl::v1

namespace profctl::agent {

void DescribeWorker(v1::Worker& worker);

void DescribeProgress(const Clock& clock, v1::Progress& progress, size_t recent_steps = 0);

void DescribeThread(const trace::ThreadState& thread, v1::Thread& out);

// A source that did not start gets the method "none".
void DescribeSource(const trace::SourceInfo& source, v1::Source& out);

void DescribeDrops(const trace::Dropped& dropped, v1::Dropped& out);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_WORKER_DESCRIPTION_H_
