// Counts the requests to stop, which are SIGINT, SIGTERM and SIGHUP.

#ifndef PROFCTL_CLIENT_CLI_INTERRUPTS_H_
#define PROFCTL_CLIENT_CLI_INTERRUPTS_H_

#include <atomic>
#include <csignal>
#include <iterator>

namespace profctl::cli {

// Handles the signals while it exists. Under nohup, a hangup stays ignored.
class InterruptsCounted {
 public:
  InterruptsCounted();
  InterruptsCounted(const InterruptsCounted&) = delete;
  InterruptsCounted& operator=(const InterruptsCounted&) = delete;
  ~InterruptsCounted();

  // The number of requests since the process began.
  static const std::atomic<int>& count();

 private:
  static constexpr int kSignals[] = {SIGINT, SIGTERM, SIGHUP};

  struct sigaction before_[std::size(kSignals)]{};
};

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_INTERRUPTS_H_
