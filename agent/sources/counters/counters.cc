#include "agent/sources/counters/counters.h"

#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "agent/os/proc_file.h"
#include "agent/sources/counters/cgroup.h"
#include "base/system_clock.h"

namespace profctl::agent {
namespace {

// With the wait for the next pass, this gives a reading about every 100 ms.
constexpr int64_t kIntervalNs = 95'000'000;

enum Counter : uint8_t {
  kResident,  // A gauge. The rest are totals, counted from the source's start.
  kCpu,
  kMinorFaults,
  kMajorFaults,
  kDiskRead,
  kDiskWritten,
  kReceived,
  kSent,
  kThrottledPeriods,
  kThrottled,
  kCounterCount,
};
constexpr std::string_view kNames[kCounterCount] = {
    "resident_bytes",         "cpu_ns",
    "minor_faults",           "major_faults",
    "disk_read_bytes",        "disk_written_bytes",
    "network_received_bytes", "network_sent_bytes",
    "throttled_periods",      "throttled_ns",
};

using Reading = std::array<std::optional<uint64_t>, kCounterCount>;

// The kernel counts by interface and not by process, so this is the whole network namespace's.
void ReadNetwork(Reading& reading) {
  uint64_t received = 0;
  uint64_t sent = 0;
  const bool read = ForEachLine("/proc/thread-self/net/dev", [&](std::string_view line) {
    const size_t colon = line.rfind(':');
    if (colon == std::string_view::npos) return;
    received += NumberAt(line.substr(colon + 1), 0).value_or(0);
    sent += NumberAt(line.substr(colon + 1), 8).value_or(0);
  });
  if (!read) return;
  reading[kReceived] = received;
  reading[kSent] = sent;
}

class Counters final : public Source {
 public:
  void Collect(const SourcePass& pass, SourceSink& sink) override {
    const int64_t now_ns = MonotonicNs();
    const int64_t last_pass_ns = std::exchange(pass_ns_, now_ns);
    if (now_ns < due_ns_ && !pass.closing) return;
    // The window closed some time after the last pass, and its last reading belongs inside it.
    const int64_t time_ns = pass.closing ? last_pass_ns : now_ns;
    due_ns_ = now_ns + kIntervalNs;
    const Reading reading = Read();
    for (size_t i = 0; i < kCounterCount; ++i) {
      if (!reading[i]) continue;
      // A total falls when a network interface goes away.
      if (last_[i] && *reading[i] > *last_[i]) totals_[i] += *reading[i] - *last_[i];
      last_[i] = reading[i];
      std::string args;
      const uint64_t value = i == kResident ? *reading[i] : totals_[i];
      trace::AppendArg(args, {trace::kValueArg, static_cast<double>(value)});
      sink.AddToProcess(time_ns, {trace::Kind::kProcessCounter, kNames[i]}, trace::Args(args));
    }
  }

  std::string method() const override { return "procfs"; }

  std::string note() const override {
    std::vector<std::string_view> missing;
    for (size_t i = 0; i < kCounterCount; ++i) {
      if (!last_[i]) missing.push_back(kNames[i]);
    }
    if (missing.empty()) return "";
    return absl::StrCat("the kernel does not give this process ", absl::StrJoin(missing, ", "));
  }

 private:
  Reading Read() const {
    Reading reading;
    reading[kCpu] = ReadClockNs(CLOCK_PROCESS_CPUTIME_ID);
    if (rusage usage{}; getrusage(RUSAGE_SELF, &usage) == 0) {
      constexpr uint64_t kBlockBytes = 512;
      reading[kMinorFaults] = usage.ru_minflt;
      reading[kMajorFaults] = usage.ru_majflt;
      // These are the figures of /proc/self/io, which a process that has changed its user may not
      // read.
      if (counts_disk_) {
        reading[kDiskRead] = usage.ru_inblock * kBlockBytes;
        reading[kDiskWritten] = usage.ru_oublock * kBlockBytes;
      }
    }
    char buffer[256];
    if (const auto pages = NumberAt(ReadProcFile("/proc/thread-self/statm", buffer), 1)) {
      reading[kResident] = *pages * getpagesize();
    }
    ReadNetwork(reading);
    if (const std::optional<Throttling> throttling = ReadThrottling(throttling_file_)) {
      reading[kThrottledPeriods] = throttling->periods;
      reading[kThrottled] = throttling->ns;
    }
    return reading;
  }

  const bool counts_disk_ = access("/proc/self/io", F_OK) == 0;
  const std::string throttling_file_ = FindThrottlingFile();
  Reading last_ = Read();
  std::array<uint64_t, kCounterCount> totals_{};
  int64_t pass_ns_ = MonotonicNs();
  int64_t due_ns_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> StartCounters(const SourceOptions& /*options*/) {
  return std::make_unique<Counters>();
}

}  // namespace profctl::agent
