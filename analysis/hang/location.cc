#include "analysis/hang/location.h"

#include <algorithm>
#include <initializer_list>
#include <iterator>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "analysis/frame.h"
#include "analysis/hang/thresholds.h"
#include "trace/model/collective.h"

namespace profctl::analysis {
namespace {

using trace::Kind;
using trace::RunState;
using trace::ThreadState;
using Words = std::initializer_list<std::string_view>;

bool Mentions(std::string_view text, Words words) {
  return std::ranges::any_of(words, [text](auto word) { return absl::StrContains(text, word); });
}

bool IsPythonRuntime(std::string_view frame) {
  return frame.starts_with('[') ||
         Mentions(frame, {"(threading.py:", "(queue.py:", "(queues.py:", "(selectors.py:",
                          "(socket.py:", "(ssl.py:", "(connection.py:", "(synchronize.py:",
                          "(subprocess.py:", "(contextlib.py:", "(_contextlib.py:", "(_base.py:",
                          "(c10d_logger.py:", "(<frozen "});
}

bool WantsGil(const ThreadState& thread) {
  return !thread.holds_gil &&
         Mentions(thread.native_stack, {"take_gil", "PyEval_RestoreThread", "PyEval_AcquireThread",
                                        "PyGILState_Ensure", "_PyThreadState_Attach"});
}

}  // namespace

std::string_view Location::name() const {
  if (span != nullptr) return span->name;
  const bool is_python = thread != nullptr && Mentions(thread->python_stack, {function});
  return is_python ? function.substr(0, function.find(" (")) : function;
}

std::vector<std::string_view> SplitFrames(std::string_view stack) {
  return absl::StrSplit(stack, trace::kFrameSeparator, absl::SkipEmpty());
}

std::vector<std::string_view> MeaningfulFrames(const ThreadState& thread) {
  std::vector<std::string_view> frames = SplitFrames(thread.python_stack);
  std::erase_if(frames, IsPythonRuntime);
  std::ranges::remove_copy_if(SplitFrames(thread.native_stack), std::back_inserter(frames),
                              IsNativeRuntime);
  return frames;
}

std::string_view MeaningfulFunction(const ThreadState& thread) {
  const std::vector<std::string_view> frames = MeaningfulFrames(thread);
  return frames.empty() ? std::string_view() : frames[0];
}

const ThreadState* PrimaryThread(const trace::WorkerInfo& worker) {
  // In a PyTorch job without steps, the thread that leads is one of the backend's.
  const auto claim = [&worker](const ThreadState& thread) {
    const bool is_python = !thread.python_stack.empty();
    return std::tuple(thread.tid != 0, thread.leads && (is_python || worker.step), is_python,
                      thread.leads, IsCommunicating(thread), !thread.open_spans.empty(),
                      thread.tid == static_cast<uint32_t>(worker.pid));
  };
  const auto best = std::ranges::max_element(worker.threads, {}, claim);
  if (best == worker.threads.end() || best->tid == 0) return nullptr;
  // A snapshot has a DataLoader's workers only while they fetch a batch.
  const auto loader =
      std::ranges::find(worker.threads, trace::kLoaderWorkerName, &ThreadState::name);
  if (loader != worker.threads.end() && Mentions(best->python_stack, {"_try_get_data ("})) {
    return &*loader;
  }
  const auto holder = std::ranges::find_if(worker.threads, &ThreadState::holds_gil);
  return WantsGil(*best) && holder != worker.threads.end() ? &*holder : &*best;
}

Location Locate(const trace::WorkerInfo& worker, int64_t stalled_ns) {
  const ThreadState* thread = PrimaryThread(worker);
  if (thread == nullptr) return {};
  Location found{.thread = thread, .function = MeaningfulFunction(*thread)};
  // Recent spans inside an old one are iterations of a loop, so the old span names the place.
  const int64_t old_ns = Scale(stalled_ns, kPlaceShare);
  for (const trace::OpenSpan& span : thread->open_spans) {
    const bool in_old = found.span != nullptr && found.span->age_ns >= old_ns;
    if (span.kind != Kind::kStep && (!in_old || span.age_ns >= old_ns)) found.span = &span;
  }
  if (thread->state == RunState::kRunning) found.cause = Cause::kCompute;
  if (thread->state == RunState::kBlocked || thread->state == RunState::kUninterruptible) {
    found.cause = Cause::kBlocked;
  }
  return found;
}

bool IsCommunicating(const ThreadState& thread) {
  const auto waits = [](Kind kind) { return kind == Kind::kCollective || kind == Kind::kWait; };
  return std::ranges::any_of(thread.open_spans, waits, &trace::OpenSpan::kind) ||
         Mentions(thread.python_stack, {"(distributed_c10d.py:"}) ||
         Mentions(thread.native_stack,
                  {"c10d::", "gloo::", "nccl", "MPI_", "libcuda", "Synchronize"});
}

bool IsInModel(const ThreadState& thread) {
  return Mentions(thread.python_stack, {"_call_impl (module.py:", "_engine_run_backward ("});
}

bool HasEndlessSteps(const trace::WorkerInfo& worker) {
  for (const ThreadState& thread : worker.threads) {
    if (std::ranges::count(thread.open_spans, Kind::kStep, &trace::OpenSpan::kind) > 0) {
      return thread.tid == 0;
    }
  }
  // Only a framework's backends mark collectives that do not end with their spans.
  const auto is_c10d = [](const trace::Milestone& each) {
    return trace::CollectiveType::Of(each.name).end != trace::SpanEnd::kDone;
  };
  return std::ranges::count(worker.sources, "pytorch", &trace::SourceInfo::name) > 0 ||
         std::ranges::any_of(worker.collectives, is_c10d);
}

}  // namespace profctl::analysis
