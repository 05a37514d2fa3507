// Finds the workers behind a list of addresses, asking many of them at once.

#ifndef PROFCTL_CLIENT_DISCOVERY_DISCOVERY_H_
#define PROFCTL_CLIENT_DISCOVERY_DISCOVERY_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/discovery/contact.h"
#include "client/discovery/search_context.h"
#include "client/transport/connection.h"
#include "client/transport/targets.h"

namespace profctl::client {

// How many jobs bare hosts may yield.
enum class JobCount : uint8_t { kOne, kAny };

// Gives each worker once, in the order of their jobs and ranks, with those that failed last.
// Fails with InvalidArgument if workers answer and none has the job or a rank that was asked for,
// or there are too many jobs, and with Cancelled once `interrupts` is not 0.
absl::StatusOr<std::vector<Contact>> Discover(EventLoop& loop, const Targets& targets,
                                              const std::atomic<int>& interrupts, JobCount jobs,
                                              const Question& question = {});

// The number of workers in each job.
using Jobs = std::map<std::string, size_t>;

// Fails with InvalidArgument, listing the jobs, if bare hosts yielded more than one.
absl::Status CheckOneJob(const Jobs& jobs);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_DISCOVERY_H_
