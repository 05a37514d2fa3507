#include "agent/os/perf_access.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <limits>
#include <optional>

#include "agent/os/perf_ring.h"
#include "agent/os/proc_file.h"
#include "base/status_macros.h"
#include "base/system_clock.h"

namespace profctl::agent {
namespace {

// Each user may lock a certain amount of memory for perf events. Beyond that, rings count against
// the limit that the job needs for its own pinned memory, such as RDMA's.
size_t LockableBytes() {
  rlimit limit{};
  if (geteuid() == 0 || getrlimit(RLIMIT_MEMLOCK, &limit) != 0) {
    return std::numeric_limits<size_t>::max();
  }
  char buffer[32];
  const uint64_t kib_per_cpu =
      NumberAt(ReadProcFile("/proc/sys/kernel/perf_event_mlock_kb", buffer), 0).value_or(0);
  return (kib_per_cpu * 1024 * sysconf(_SC_NPROCESSORS_ONLN) / 2) + (limit.rlim_cur / 4);
}

// Setting a thread's name writes a record at once, so its time lies between two clock readings.
std::optional<int64_t> MeasureClockOffset(PerfRing& ring) {
  constexpr int kTries = 8;
  char name[16] = {};
  prctl(PR_GET_NAME, name);
  std::optional<int64_t> offset_ns;
  int64_t tightest_ns = std::numeric_limits<int64_t>::max();
  for (int i = 0; i < kTries; ++i) {
    const int64_t before_ns = MonotonicNs();
    prctl(PR_SET_NAME, name);
    const int64_t after_ns = MonotonicNs();
    ring.Read([&](const perf_event_header& header, std::string_view body) {
      if (header.type != PERF_RECORD_COMM || after_ns - before_ns >= tightest_ns) return;
      tightest_ns = after_ns - before_ns;
      body.remove_prefix(body.size() - sizeof(uint64_t));
      const auto time_ns = static_cast<int64_t>(TakeField(body));
      const bool agrees = before_ns <= time_ns && time_ns <= after_ns;
      offset_ns = agrees ? 0 : before_ns + (tightest_ns / 2) - time_ns;
    });
  }
  return offset_ns;
}

}  // namespace

absl::StatusOr<PerfAccess> TryPerfEvents(size_t ring_bytes) {
  perf_event_attr attributes = SoftwareEvent(PERF_COUNT_SW_DUMMY);
  attributes.comm = 1;
  ASSIGN_OR_RETURN(PerfRing ring, PerfRing::Open(attributes, 0, ring_bytes));
  const std::optional<int64_t> offset_ns = MeasureClockOffset(ring);
  if (!offset_ns) return absl::UnavailableError("the kernel writes no records");
  return PerfAccess{*offset_ns, LockableBytes()};
}

}  // namespace profctl::agent
