#include "agent/sources/sampler/step_watcher.h"

#include <sys/syscall.h>

#include <utility>

#include "agent/os/job_threads.h"
#include "agent/record/progress.h"
#include "base/system_clock.h"

namespace profctl::agent {
namespace {

using trace::WallState;

constexpr int64_t kRelistLoadersNs = 200'000'000;
constexpr size_t kFirstArgument = 5;  // DWARF's number for rdi.

}  // namespace

std::vector<WallSample> StepWatcher::Look() {
  std::vector<WallSample> samples;
  const uint32_t tid = LeadingThread();
  std::optional<WallSample> sample = tid != 0 ? ReadStepThread(tid) : std::nullopt;
  if (!sample) return samples;
  if (sample->state == WallState::kWantsGil) {
    const MemoryCopier* copier = reader_.python().copier();
    const uint32_t holder = copier ? CurrentPythonThreadReader()->gil_holder(*copier) : 0;
    if (holder != 0 && holder != tid) {
      samples.push_back(
          {holder, MonotonicNs(), WallState::kHoldsGil, -1, reader_.python().Read(holder)});
    }
  } else if (AwaitsLoaderWorker(sample->stack.text)) {
    if (std::optional<WallSample> loader = ReadLoader()) samples.push_back(*std::move(loader));
  }
  samples.push_back(*std::move(sample));
  return samples;
}

std::optional<WallSample> StepWatcher::ReadStepThread(uint32_t tid) {
  const std::optional<int64_t> cpu_ns = ReadThreadCpuNs(tid);
  if (!cpu_ns) return std::nullopt;
  if (std::exchange(last_cpu_ns_, cpu_ns) == cpu_ns && last_.tid == tid &&
      last_.state == WallState::kBlocked) {
    last_.time_ns = MonotonicNs();
    return last_;
  }
  last_ = {.tid = tid, .time_ns = MonotonicNs()};
  const PythonThreadReader* const reader = CurrentPythonThreadReader();
  const KernelEntry entry = ReadKernelEntry(tid);
  if (entry.kind == KernelEntry::Kind::kBlocked) {
    const bool wants_gil = reader != nullptr && entry.system_call == SYS_futex &&
                           reader->is_in_gil(entry.registers[kFirstArgument]);
    last_.state = wants_gil ? WallState::kWantsGil : WallState::kBlocked;
    last_.system_call = entry.system_call;
  } else if (entry.kind == KernelEntry::Kind::kUnreadable) {
    const std::optional<ThreadStatus> status = ReadThreadStatus(tid);
    if (status && !status->runnable) last_.state = WallState::kBlocked;
  }

  if (reader != nullptr || FrameReaderObstacle() != nullptr) {
    // Native frames would be the interpreter's and a framework's, whose symbols are slow to index.
    last_.stack = reader_.python().Read(tid);
    if (last_.stack.text.empty() && last_.stack.whole) {
      last_ = {};
      return std::nullopt;
    }
  } else if (last_.state == WallState::kRunning) {
    last_.stack = reader_.ReadRunning(tid);
  } else {
    last_.stack = reader_.ReadBlocked(entry);
    // The copy is of no use if the thread has woken meanwhile.
    if (ReadThreadCpuNs(tid) != cpu_ns) last_.stack = {.whole = false};
  }
  return last_;
}

// One worker at a time, in turn.
std::optional<WallSample> StepWatcher::ReadLoader() {
  if (MonotonicNs() >= relist_ns_) {
    loader_pids_ = loaders_.List();
    relist_ns_ = MonotonicNs() + kRelistLoadersNs;
  }
  if (loader_pids_.empty()) return std::nullopt;
  const uint32_t pid = loader_pids_[loader_turn_++ % loader_pids_.size()];
  std::string frames = loaders_.ReadFetch(pid, FrameLine::kExecutingInPackage);
  if (frames.empty()) return std::nullopt;
  return WallSample{pid, MonotonicNs(), WallState::kLoading, -1, {std::move(frames)}};
}

}  // namespace profctl::agent
