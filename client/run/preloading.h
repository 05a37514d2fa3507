// Works out the environment in which a command gets the stub, and the stub finds the agent.

#ifndef PROFCTL_CLIENT_RUN_PRELOADING_H_
#define PROFCTL_CLIENT_RUN_PRELOADING_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace profctl::cli {

struct Preloading {
  std::map<std::string, std::string> variables;
  // Why the command itself will be no worker, where that can be seen beforehand.
  std::string obstacle;
  // The likely reason, and the next step, if no process has become a worker by the end.
  std::string advice;
  // Replaces `advice` if a Python interpreter was waiting for training to begin.
  std::string python_advice;
};

// With no `patterns`, the command itself is to be the worker, unless it is a shell or a launcher.
// Fails if the stub or the agent is not where this program's place says that they are.
absl::StatusOr<Preloading> PlanPreloading(const std::vector<std::string>& words,
                                          std::vector<std::string> patterns);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_RUN_PRELOADING_H_
