// Runs a command as if it stood in this process's place: it has the same descriptors, gets the
// signals that are sent here, and its end becomes this process's.
//
//   absl::StatusOr<ChildProcess> child = ChildProcess::Start(words, variables);
//   std::optional<int> status;
//   while (!(status = child->Wait(timeout_ns))) LookAround();
//   return EndLike(*status);
//
// The process must have only one thread. The forwarded signals stay blocked afterwards.

#ifndef PROFCTL_CLIENT_RUN_CHILD_PROCESS_H_
#define PROFCTL_CLIENT_RUN_CHILD_PROCESS_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace profctl::cli {

class ChildProcess {
 public:
  // `variables` are added to the environment. The error is NotFound if there is no such command.
  static absl::StatusOr<ChildProcess> Start(const std::vector<std::string>& words,
                                            const std::map<std::string, std::string>& variables);

  // The status from waitpid, or nothing if it is still running after at most `timeout_ns`.
  std::optional<int> Wait(int64_t timeout_ns) const;

 private:
  explicit ChildProcess(pid_t pid) : pid_(pid) {}

  pid_t pid_;
};

// Gives the exit code in a status from waitpid, or dies of the same signal.
int EndLike(int status);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_RUN_CHILD_PROCESS_H_
