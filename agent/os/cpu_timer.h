// Sends a thread a signal, which carries its tid, once it has used some CPU time. It makes the
// system calls directly, so it needs no librt. A forked child inherits no timer. Not thread-safe.

#ifndef PROFCTL_AGENT_OS_CPU_TIMER_H_
#define PROFCTL_AGENT_OS_CPU_TIMER_H_

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <ctime>
#include <utility>

#include "agent/os/job_threads.h"

namespace profctl::agent {

class CpuTimer {
 public:
  CpuTimer() = default;
  CpuTimer(const CpuTimer&) = delete;
  CpuTimer& operator=(const CpuTimer&) = delete;
  ~CpuTimer() { Stop(); }

  bool Start(uint32_t tid, int signal, int64_t period_ns, bool repeats = true) {
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = signal;
    event.sigev_value.sival_int = tid;
    event._sigev_un._tid = tid;
    int id = 0;
    if (syscall(SYS_timer_create, ThreadCpuClock(tid), &event, &id) != 0) return false;
    id_ = id;
    const timespec period{period_ns / 1'000'000'000, period_ns % 1'000'000'000};
    const itimerspec setting{repeats ? period : timespec{}, period};
    if (syscall(SYS_timer_settime, id, 0, &setting, nullptr) != 0) Stop();
    return running();
  }

  void Stop() {
    if (running()) syscall(SYS_timer_delete, std::exchange(id_, -1));
  }

  bool running() const { return id_ >= 0; }

 private:
  int id_ = -1;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_OS_CPU_TIMER_H_
