#include "agent/sources/nvml/poller.h"

#include <cstdlib>
#include <exception>
#include <utility>

#include "absl/base/no_destructor.h"
#include "agent/os/background_thread.h"
#include "agent/record/this_thread.h"
#include "base/mutex.h"
#include "base/system_clock.h"
#include "trace/model/gpu.h"

namespace profctl::agent::nvml {
namespace {

// How long the job's exit waits for a round, which takes milliseconds unless the driver hangs.
constexpr int64_t kExitWaitNs = 1'000'000'000;

struct Poller {
  const absl::Status no_memory = absl::ResourceExhaustedError("the process is out of memory");
  Mutex mutex;
  CondVar changed;
  std::string driver ABSL_GUARDED_BY(mutex);
  uint64_t requested_round ABSL_GUARDED_BY(mutex) = 0;
  Polled polled ABSL_GUARDED_BY(mutex);
  int64_t state_ns ABSL_GUARDED_BY(mutex) = 0;
  trace::GpuState state ABSL_GUARDED_BY(mutex);
  bool started ABSL_GUARDED_BY(mutex) = false;
  bool busy ABSL_GUARDED_BY(mutex) = false;
  bool exiting ABSL_GUARDED_BY(mutex) = false;
};

Poller& ThePoller() {
  static absl::NoDestructor<Poller> poller;
  return *poller;
}

// Gets the thread out of the libraries before exit() destroys their state.
void StopBeforeExit() {
  if (InForkedChild()) return;
  Poller& poller = ThePoller();
  const MutexLock lock(poller.mutex);
  if (std::exchange(poller.exiting, true)) return;
  const int64_t until_ns = MonotonicNs() + kExitWaitNs;
  for (int64_t ns = kExitWaitNs; poller.busy && ns > 0; ns = until_ns - MonotonicNs()) {
    poller.changed.WaitFor(poller.mutex, ns);
  }
}

trace::GpuState StateOf(bool uses_cuda, const std::vector<Reading>& readings) {
  trace::GpuState state{uses_cuda ? trace::GpuState::Use::kUsed : trace::GpuState::Use::kNone};
  for (const Reading& reading : readings) {
    const auto value = static_cast<uint64_t>(reading.value);
    const auto lower = [&](std::string_view suffix, uint64_t& lowest) {
      if (reading.name.ends_with(suffix) && (lowest == 0 || value < lowest)) lowest = value;
    };
    lower(" utilization_percent", state.utilization_percent);
    lower(" sm_clock_mhz", state.sm_clock_mhz);
    if (reading.name.ends_with(trace::kThrottleCounterSuffix)) state.throttle_reasons |= value;
  }
  return state;
}

void PollOnce(Poller& poller) {
  uint64_t round = 0;
  std::string driver;
  {
    const MutexLock lock(poller.mutex);
    poller.busy = false;
    poller.changed.SignalAll();
    while (poller.exiting || poller.requested_round == poller.polled.finished_round) {
      poller.changed.Wait(poller.mutex);
    }
    driver = poller.driver;
    round = poller.requested_round;
    poller.busy = true;
  }
  const std::vector<Device> devices = DevicesInUse(driver);
  {
    const MutexLock lock(poller.mutex);
    poller.polled.checked_round = round;
    poller.polled.uses_cuda = !devices.empty();
    if (!devices.empty()) poller.polled.model = devices.front().model;
  }
  std::vector<Reading> readings;
  absl::Status status;
  for (const Device& device : devices) status.Update(ReadDevice(device, readings));
  if (!devices.empty()) {
    // Exit handlers run in reverse order, so this one runs before those of CUDA and NVML.
    [[maybe_unused]] static const int kRegistered = std::atexit(StopBeforeExit);
  }
  const MutexLock lock(poller.mutex);
  poller.state = StateOf(!devices.empty(), readings);
  poller.state_ns = MonotonicNs();
  poller.polled.status = status;
  poller.polled.readings = std::move(readings);
  poller.polled.finished_round = round;
}

// Answers the waiting requests with `cause`. The next request starts another thread.
void GiveUp(Poller& poller, const absl::Status& cause) ABSL_EXCLUSIVE_LOCKS_REQUIRED(poller.mutex) {
  poller.started = poller.busy = false;
  poller.polled.checked_round = poller.polled.finished_round = poller.requested_round;
  poller.polled.uses_cuda = true;  // It may, and then the readings are missed.
  poller.polled.status = cause;
}

void Poll() {
  std::atexit(StopBeforeExit);
  Poller& poller = ThePoller();
  try {
    for (;;) PollOnce(poller);
  } catch (const std::exception&) {
    const MutexLock lock(poller.mutex);
    GiveUp(poller, poller.no_memory);
  }
}

}  // namespace

uint64_t RequestRound(const std::string& driver) {
  Poller& poller = ThePoller();
  const MutexLock lock(poller.mutex);
  poller.driver = driver;
  ++poller.requested_round;
  if (!poller.started) {
    const absl::Status started =
        StartBackgroundThread("profctl-nvml", Poll, ThreadKind::kJobsDescriptors).status();
    poller.started = started.ok();
    if (!started.ok()) GiveUp(poller, started);
  }
  poller.changed.SignalAll();
  return poller.requested_round;
}

LastRound ReadLastRound() {
  Poller& poller = ThePoller();
  const MutexLock lock(poller.mutex);
  return {poller.driver, poller.state_ns, poller.state};
}

Polled TakePolled() {
  Poller& poller = ThePoller();
  const MutexLock lock(poller.mutex);
  std::vector<Reading> readings = std::exchange(poller.polled.readings, {});
  Polled taken = poller.polled;
  taken.readings = std::move(readings);
  return taken;
}

}  // namespace profctl::agent::nvml
