// The work that the sources' tests observe. Each load lasts for an amount of CPU time, so it is the
// same on a busy machine.

#ifndef PROFCTL_TESTS_E2E_SOURCES_LOADS_H_
#define PROFCTL_TESTS_E2E_SOURCES_LOADS_H_

#include <pthread.h>

#include <cstdint>
#include <functional>
#include <istream>
#include <map>
#include <string>
#include <system_error>
#include <utility>

#include "base/system_clock.h"

namespace profctl::testing {

// Each takes the rest of its line, and returns the answer.
using Loads = std::map<std::string, std::function<std::string(std::istream&)>>;

void AddMeasuredLoads(Loads& loads);
void AddHostileLoads(Loads& loads);

inline int64_t ThreadCpuMs() { return ReadClockNs(CLOCK_THREAD_CPUTIME_ID) / 1'000'000; }

[[gnu::always_inline]] inline void Spin(int64_t cpu_ms) {
  for (const int64_t until_ms = ThreadCpuMs() + cpu_ms; ThreadCpuMs() < until_ms;) {
    for (int i = 0; i < 200'000; ++i) asm volatile("");
  }
}

// Not std::jthread, whose first frame is in the toolchain's libstdc++, which other users may be
// unable to read.
class Thread {
 public:
  explicit Thread(std::function<void()> body, const char* name = "load")
      : body_(std::move(body)), name_(name) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    const int error = pthread_create(&thread_, &attributes, Run, this);
    pthread_attr_destroy(&attributes);
    if (error != 0) throw std::system_error(error, std::generic_category());
  }
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread() { pthread_join(thread_, nullptr); }

 private:
  static void* Run(void* self) {
    pthread_setname_np(pthread_self(), static_cast<Thread*>(self)->name_);
    static_cast<Thread*>(self)->body_();
    return nullptr;
  }

  const std::function<void()> body_;
  const char* const name_;
  pthread_t thread_{};
};

}  // namespace profctl::testing

#endif  // PROFCTL_TESTS_E2E_SOURCES_LOADS_H_
