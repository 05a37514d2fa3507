// How much the process has been held back by a limit on its control group's CPU time, in either
// version of cgroups.

#ifndef PROFCTL_AGENT_SOURCES_COUNTERS_CGROUP_H_
#define PROFCTL_AGENT_SOURCES_COUNTERS_CGROUP_H_

#include <cstdint>
#include <optional>
#include <string>

namespace profctl::agent {

struct Throttling {
  uint64_t periods = 0;
  uint64_t ns = 0;
};

// The path of `cpu.stat` in the innermost group around the process that has a limit, or else in the
// innermost that counts throttling. Empty if none does. `proc` stands for /proc/self.
std::string FindThrottlingFile(const std::string& proc = "/proc/self");

std::optional<Throttling> ReadThrottling(const std::string& path);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_COUNTERS_CGROUP_H_
