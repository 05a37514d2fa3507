#include "agent/threads/thread_states.h"

#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "agent/os/job_threads.h"
#include "agent/threads/loader_workers.h"
#include "agent/threads/python_threads.h"
#include "agent/threads/running_copier.h"
#include "agent/threads/safe_copier.h"
#include "agent/threads/system_call.h"
#include "agent/unwind/code_map.h"
#include "agent/unwind/native_stack.h"
#include "agent/unwind/python_merge.h"
#include "base/system_clock.h"

namespace profctl::agent {
namespace {

using trace::RunState;
using trace::ThreadState;

constexpr char kSourceName[] = "stacks";
constexpr size_t kCacheBytes = 2 << 20;
// The limit on the text of each of a thread's two stacks. It drops to kScarceRoom once all stacks
// together have reached kTextBytes.
constexpr size_t kRoom = 16'000;
constexpr size_t kScarceRoom = 1 << 10;
constexpr size_t kTextBytes = 16 << 20;
// A copy ends with the stack's mapping, so few reach the first size. The second is for a retry on
// deeper stacks.
constexpr size_t kShortCopyBytes = 32 << 10;
constexpr size_t kLongCopyBytes = 2 << 20;
// The limit is in CPU time, so that a busy machine does not cost a snapshot its stacks.
constexpr int64_t kMaxWorkNs = 1'500'000'000;
constexpr int64_t kMaxWaitNs = 500'000'000;
// Without perf events, a running thread has a native stack only if it blocks within this time.
constexpr int64_t kWaitToBlockNs = 20'000'000;
constexpr int kShortestPauseUs = 200;
constexpr int kLongestPauseUs = 4000;

RunState ToRunState(char letter) {
  switch (letter) {
    case 'R':
      return RunState::kRunning;
    case 'S':
    case 'I':
      return RunState::kBlocked;
    case 'D':
      return RunState::kUninterruptible;
    case 'T':
    case 't':
      return RunState::kStopped;
    default:
      return RunState::kUnknown;
  }
}

bool IsOwn(uint32_t tid, const ThreadStatus& status) {
  if (status.name == "profctl-follow" || status.name == "profctl-build") return true;
  return status.IsAgents() && std::cmp_not_equal(tid, getpid());
}

struct PythonStack {
  std::string frames;
  bool whole = true;
  bool holds_gil = false;
};

// One reading of all the threads.
class ThreadScan {
 public:
  ThreadScan(CodeMap& code_map, std::vector<uint32_t> tids)
      : code_map_(code_map), tids_(std::move(tids)), python_(copier_.get(), tids_.size()) {}

  ThreadStates Run(const InterruptedThread& interrupted) {
    const int64_t caller = syscall(SYS_gettid);
    if (interrupted.context != nullptr) ReadInterrupted(interrupted);
    for (const uint32_t tid : tids_) {
      if (tid != caller && !threads_.contains(tid)) ReadOrRequest(tid);
    }
    const int64_t deadline_ns = MonotonicNs() + kMaxWaitNs;
    for (int pause_us = kShortestPauseUs; !awaited_.empty() && MonotonicNs() < deadline_ns;
         pause_us = std::min(pause_us * 3 / 2, kLongestPauseUs)) {
      usleep(pause_us);
      TakeCopies();
      for (const uint32_t tid : std::set(awaited_)) {
        if (MonotonicNs() < deadline_ns) ReadOrRequest(tid);
      }
    }
    TakeCopies();
    for (const uint32_t tid : awaited_) {
      Keep(threads_.at(tid), {}, IsOutOfTime() ? Unread(tid) : ReadPython(tid));
    }

    ReadLoaderWorkers();
    ThreadStates result{.source = {kSourceName, "proc", Note()}};
    result.threads.reserve(threads_.size());
    for (auto& [tid, thread] : threads_) {
      thread.holds_gil = tid == gil_holder_;
      result.threads.push_back(std::move(thread));
    }
    return result;
  }

 private:
  // Reads the thread if it is blocked, and otherwise asks for a copy and leaves it in `awaited_`.
  void ReadOrRequest(uint32_t tid) {
    awaited_.erase(tid);
    const std::optional<int64_t> cpu_ns = ReadThreadCpuNs(tid);
    const std::optional<ThreadStatus> status = ReadThreadStatus(tid);
    if (!status || IsOwn(tid, *status)) {
      threads_.erase(tid);
      running_.Forget(tid);
      return;
    }
    ThreadState& thread = threads_[tid];
    thread = {.tid = tid, .name = status->name, .state = ToRunState(status->state)};
    if (IsOutOfTime()) {
      ++skipped_;
      Keep(thread, {}, Unread(tid));
    } else if (status->runnable || !ReadBlocked(thread, cpu_ns)) {
      if (running_.Ask(tid) || !status->runnable ||
          (!python_.Has(tid) && MonotonicNs() - start_ns_ < kWaitToBlockNs)) {
        awaited_.insert(tid);
        return;
      }
      ++without_perf_;
      Keep(thread, {}, ReadPython(tid));
    }
    running_.Forget(tid);
  }

  // Returns false if the thread has run since its CPU clock read `cpu_ns`.
  bool ReadBlocked(ThreadState& thread, std::optional<int64_t> cpu_ns) {
    const KernelEntry entry = ReadKernelEntry(thread.tid);
    if (entry.kind == KernelEntry::Kind::kRunning) return false;
    const auto has_not_run = [&] {
      return ReadKernelEntry(thread.tid) == entry && ReadThreadCpuNs(thread.tid) == cpu_ns;
    };
    const PythonStack python = ReadPython(thread.tid);
    std::optional<NativeStack> native = NativeStack();
    if (entry.kind == KernelEntry::Kind::kBlocked) {
      native = CopyAndUnwind({.registers = entry.registers, .known = entry.known}, has_not_run);
    } else if (has_not_run()) {
      ++unpublished_;
    } else {
      return false;
    }
    if (!native) return false;
    thread.system_call = SystemCallName(entry.system_call);
    Keep(thread, *native, python);
    return true;
  }

  void ReadInterrupted(const InterruptedThread& interrupted) {
    const std::optional<ThreadStatus> status = ReadThreadStatus(interrupted.tid);
    ThreadState& thread = threads_[interrupted.tid];
    thread = {
        .tid = interrupted.tid, .name = status ? status->name : "", .state = RunState::kRunning};
    const StackCopy stack{
        RegistersOf(static_cast<const ucontext_t*>(interrupted.context)->uc_mcontext)};
    // The signal has ended a system call with EINTR, or set it up to be made again.
    constexpr std::string_view kSyscall = "\x0f\x05";
    const uint64_t pc = stack.registers[kProgramCounter];
    const auto ax = static_cast<int64_t>(stack.registers[0]);
    if (ax == -EINTR && CopyStack(pc - kSyscall.size(), kSyscall.size()) == kSyscall) {
      thread.state = RunState::kBlocked;
    } else if (CopyStack(pc, kSyscall.size()) == kSyscall) {
      thread.state = RunState::kBlocked;
      thread.system_call = SystemCallName(ax);
    }
    Keep(thread, CopyAndUnwind(stack, [] { return true; }).value_or(NativeStack()),
         ReadPython(thread.tid));
  }

  // Adds the workers that are fetching a batch, if a thread waits for one.
  void ReadLoaderWorkers() {
    const auto awaits = [](const auto& each) {
      return AwaitsLoaderWorker(each.second.python_stack);
    };
    if (std::ranges::none_of(threads_, awaits)) return;
    LoaderWorkers loaders;
    for (const uint32_t pid : loaders.List()) {
      const std::string frames = loaders.ReadFetch(pid, FrameLine::kExecuting);
      if (frames.empty()) continue;
      threads_[pid] = {.tid = pid,
                       .name = std::string(trace::kLoaderWorkerName),
                       .python_stack = StackText({frames, true})};
    }
  }

  // On entry `stack` has only registers. Returns nothing if the thread ran during the copy.
  std::optional<NativeStack> CopyAndUnwind(StackCopy stack, absl::FunctionRef<bool()> has_not_run) {
    std::optional<NativeStack> native;
    for (const size_t bytes : {kShortCopyBytes, kLongCopyBytes}) {
      stack.bytes = CopyStack(stack.registers[kStackPointer], bytes);
      if (!has_not_run()) break;
      native = UnwindStack(code_map_, copier_.get(), stack, Room());
      if (native->whole || native->full || stack.bytes.size() < bytes) break;
    }
    return native;
  }

  std::string_view CopyStack(uint64_t from, size_t bytes) {
    const MemoryCopier* copier = copier_.get();
    if (copier == nullptr) return {};
    if (copy_.size() < bytes) copy_.resize(bytes);
    return {copy_.data(), copier->Copy(from, bytes, copy_.data())};
  }

  void TakeCopies() {
    running_.Take([&](uint32_t tid, const StackCopy& stack) {
      awaited_.erase(tid);
      ThreadState& thread = threads_.at(tid);
      thread.state = RunState::kRunning;
      const PythonStack python = ReadPython(tid);  // First, since unwinding can take long.
      Keep(thread, UnwindStack(code_map_, copier_.get(), stack, Room()), python);
    });
  }

  PythonStack ReadPython(uint32_t tid) {
    const FramesWritten written =
        python_.Write(tid, FrameLine::kExecuting, python_text_.data(), Room());
    return {python_text_.substr(0, written.bytes), written.whole, written.holds_gil};
  }

  PythonStack Unread(uint32_t tid) const { return {.whole = !python_.Has(tid)}; }

  void Keep(ThreadState& thread, const NativeStack& native, const PythonStack& python) {
    thread.native_stack = StackText({native.frames, native.whole});
    thread.python_stack =
        python.frames.empty() && python.whole ? "" : StackText({python.frames, python.whole});
    text_bytes_ += thread.native_stack.size() + thread.python_stack.size();
    if (python.holds_gil) gil_holder_ = thread.tid;
  }

  size_t Room() const { return text_bytes_ < kTextBytes ? kRoom : kScarceRoom; }

  bool IsOutOfTime() const {
    return ReadClockNs(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns_ > kMaxWorkNs;
  }

  std::string Note() const {
    std::vector<std::string> notes;
    const auto count = [&](size_t threads, std::string_view why) {
      if (threads == 0) return;
      notes.push_back(absl::StrCat(threads, threads == 1 ? " thread has" : " threads have",
                                   " no native stack, because ", why));
    };
    count(unpublished_,
          "/proc/self/task/TID/syscall cannot be read, as in a process that is not dumpable: see "
          "PR_SET_DUMPABLE");
    count(without_perf_, "that of a running thread needs perf events, which are not available");
    count(awaited_.size(), "a running thread gives one only when it gets a turn on a CPU");
    count(skipped_, "the time for reading stacks ran out");
    if (copier_.get() == nullptr) {
      notes.emplace_back(
          "there are no Python stacks, and no callers of blocked threads, because both "
          "process_vm_readv and /proc/self/mem are forbidden");
    }
    if (!python_.note().empty()) notes.push_back(python_.note());
    return absl::StrJoin(notes, "; ");
  }

  CodeMap& code_map_;
  const std::vector<uint32_t> tids_;
  const int64_t start_ns_ = MonotonicNs();
  const int64_t start_cpu_ns_ = ReadClockNs(CLOCK_THREAD_CPUTIME_ID);
  const SafeCopier copier_;
  const PythonThreads python_;
  RunningCopier running_;
  std::map<uint32_t, ThreadState> threads_;
  std::set<uint32_t> awaited_;
  std::string copy_;
  std::string python_text_ = std::string(kRoom, '\0');
  size_t text_bytes_ = 0;
  uint32_t gil_holder_ = 0;  // The last thread seen with the GIL, as threads are read one by one.
  size_t unpublished_ = 0;
  size_t without_perf_ = 0;
  size_t skipped_ = 0;
};

ThreadStates Unavailable(std::string why) {
  return {.source = {kSourceName, "none", std::move(why)}};
}

}  // namespace

ThreadStates ReadThreadStates(const InterruptedThread& interrupted) {
  // A forked child may have inherited the mutex locked, and the code map half changed.
  static constinit std::atomic<pid_t> owner = 0;
  if (pid_t first = 0; !owner.compare_exchange_strong(first, getpid()) && first != getpid()) {
    return Unavailable("threads are not read in a forked child");
  }
  static constinit std::mutex mutex;
  const std::scoped_lock lock(mutex);
  std::vector<uint32_t> tids = ListThreads();
  if (tids.empty()) {
    return Unavailable(
        "/proc/self/task cannot be listed: /proc is not mounted, or the job has no descriptor to "
        "spare");
  }
  // The map is kept between calls, because indexing a large library's symbols takes far longer than
  // all the rest.
  static CodeMap& code_map = *new CodeMap(kCacheBytes);
  code_map.BeginThoroughPass();
  return ThreadScan(code_map, std::move(tids)).Run(interrupted);
}

}  // namespace profctl::agent
