// Tells apart the jobs in a capture that have the same name, as unnamed jobs do.
//
// Ranks that repeat under one name prove that it stands for several jobs. How the workers were
// started then shows which belong together. A name whose ranks do not repeat is never divided, so a
// job that spans hosts and launchers stays whole.

#ifndef PROFCTL_TRACE_MODEL_JOBS_H_
#define PROFCTL_TRACE_MODEL_JOBS_H_

#include <span>
#include <string>
#include <vector>

#include "trace/model/capture_info.h"

namespace profctl::trace {

// Gives each job that it tells apart a name of its own, such as "train#2". Returns a note for the
// user on each name that it divided, and on each whose ranks still repeat.
std::vector<std::string> TellJobsApart(std::span<WorkerInfo> workers);

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_MODEL_JOBS_H_
