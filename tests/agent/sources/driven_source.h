// A source driven as the drain would, by a thread of the agent's kind, into a sink that keeps
// everything.

#ifndef PROFCTL_TESTS_AGENT_SOURCES_DRIVEN_SOURCE_H_
#define PROFCTL_TESTS_AGENT_SOURCES_DRIVEN_SOURCE_H_

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "agent/os/background_thread.h"
#include "agent/os/descriptor_table.h"
#include "agent/sources/source.h"
#include "base/system_clock.h"

namespace profctl::testing {

inline constexpr int64_t kMs = 1'000'000;

inline uint32_t OwnTid() { return syscall(SYS_gettid); }

[[gnu::always_inline]] inline void SpinFor(int64_t cpu_ns) {
  const int64_t until_ns = ReadClockNs(CLOCK_THREAD_CPUTIME_ID) + cpu_ns;
  while (ReadClockNs(CLOCK_THREAD_CPUTIME_ID) < until_ns) {
    for (int i = 0; i < 100'000; ++i) asm volatile("");
  }
}

struct KeepingSink final : agent::SourceSink {
  struct Instant {
    uint32_t tid;
    int64_t time_ns;
    std::string name;
    int64_t duration_ns;
    double value;
  };

  void AddToThread(uint32_t tid, int64_t time_ns, const trace::Name& name,
                   trace::Args args) override {
    instants.push_back({tid, time_ns, std::string(name.text),
                        args.Find<int64_t>(trace::kDurationArg).value_or(0),
                        args.Find<double>(trace::kValueArg).value_or(0)});
  }
  void AddToProcess(int64_t time_ns, const trace::Name& name, trace::Args args) override {
    AddToThread(0, time_ns, name, args);
  }
  void SetScheduled(uint32_t tid, bool is) override { scheduled[tid] = is; }
  void CountDropped(uint64_t events) override { dropped += events; }

  // The total duration of the thread's instants that have `part` in their names.
  int64_t TotalNs(uint32_t tid, std::string_view part = "") const {
    int64_t total_ns = 0;
    for (const Instant& each : instants) {
      if (each.tid == tid && each.name.find(part) != std::string::npos)
        total_ns += each.duration_ns;
    }
    return total_ns;
  }

  std::vector<Instant> instants;
  std::map<uint32_t, bool> scheduled;
  uint64_t dropped = 0;
};

// The test's thread starts sources in the drain's place, so threads must share its descriptors.
inline const bool kSharesDescriptors = (agent::NoteOwnTable(), true);

class DrivenSource {
 public:
  explicit DrivenSource(absl::StatusOr<std::unique_ptr<agent::Source>> source)
      : source_(std::move(source).value()) {}

  void Pass(bool closing = false) {
    agent::StartBackgroundThread("profctl-test", [&] {
      source_->Collect({recording_tids, closing}, sink);
    })->Join();
  }

  // Runs passes until `done`, and returns false if that takes absurdly long.
  template <typename Condition>
  [[nodiscard]] bool PassUntil(Condition done) {
    const int64_t limit_ns = MonotonicNs() + (60'000 * kMs);
    for (Pass(); !done(); Pass()) {
      if (MonotonicNs() > limit_ns) return false;
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    return true;
  }

  const agent::Source& source() const { return *source_; }

  std::vector<uint32_t> recording_tids;
  KeepingSink sink;

 private:
  std::unique_ptr<agent::Source> source_;
};

}  // namespace profctl::testing

#endif  // PROFCTL_TESTS_AGENT_SOURCES_DRIVEN_SOURCE_H_
