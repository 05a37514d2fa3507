// Runs the user's command for each alert, and never waits for it. Not thread-safe.

#ifndef PROFCTL_CLIENT_WATCH_ALERT_COMMAND_H_
#define PROFCTL_CLIENT_WATCH_ALERT_COMMAND_H_

#include <sys/types.h>

#include <cstdint>
#include <list>
#include <string>
#include <utility>
#include <vector>

namespace profctl::client::watch {

class AlertCommand {
 public:
  // `sh -c` runs the command. Its output goes to standard error.
  explicit AlertCommand(std::string command) : command_(std::move(command)) {}

  // Alerts with the same id run in order.
  void Add(uint64_t id, std::string input) { runs_.push_back({id, std::move(input)}); }

  // Starts and ends runs. Returns a message for each that failed.
  std::vector<std::string> Advance(int64_t now_ns);

  // Gives the runs a few seconds, and then ends them.
  std::vector<std::string> Finish();

 private:
  struct Run {
    uint64_t id;
    std::string input;
    pid_t pid = 0;
    int64_t deadline_ns = 0;
    bool is_killed = false;
  };

  const std::string command_;
  std::list<Run> runs_;
  int64_t last_deadline_ns_ = INT64_MAX;
};

}  // namespace profctl::client::watch

#endif  // PROFCTL_CLIENT_WATCH_ALERT_COMMAND_H_
