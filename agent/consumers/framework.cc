#include "agent/consumers/framework.h"

#include <new>
#include <utility>

#include "absl/base/no_destructor.h"
#include "agent/bridge/bridge.h"
#include "agent/record/event_record.h"
#include "agent/record/this_thread.h"
#include "base/mutex.h"
#include "base/system_clock.h"

namespace profctl::agent {
namespace {

static_assert(PROFCTL_INTERNAL_KIND_OPERATORS == trace::kOperatorCategory);

// The thread that switches the hooks needs the GIL, which takes 5 ms to acquire unless another
// thread is stuck with it. A remote capture is requested more than this long before its start.
constexpr int64_t kHooksTimeoutNs = 40'000'000;

constexpr std::pair<uint32_t, const char*> kDetailFields[] = {
    {trace::kShapesCategory, "report_input_shapes"}, {trace::kMemoryCategory, "profile_memory"},
    {trace::kStackCategory, "with_stack"},           {trace::kFlopsCategory, "with_flops"},
    {trace::kModulesCategory, "with_modules"},
};

struct State {
  Mutex mutex;
  CondVar changed;
  uint32_t wanted ABSL_GUARDED_BY(mutex) = 0;
  uint32_t applied ABSL_GUARDED_BY(mutex) = 0;
  uint32_t late ABSL_GUARDED_BY(mutex) = 0;  // Wanted by a window before they were applied.
  bool followed ABSL_GUARDED_BY(mutex) = false;
  bool ended ABSL_GUARDED_BY(mutex) = false;
  bool outdated ABSL_GUARDED_BY(mutex) = false;  // The framework has more to say in `info`.
  trace::SourceInfo info ABSL_GUARDED_BY(mutex);
  uint32_t missing ABSL_GUARDED_BY(mutex) = 0;
};

State& Shared() {
  static absl::NoDestructor<State> state;
  return *state;
}

}  // namespace

void AskFrameworkFor(uint32_t categories) {
  State& state = Shared();
  const MutexLock lock(state.mutex);
  state.wanted = categories;
  state.late &= categories;
  state.changed.SignalAll();
  const int64_t until_ns = MonotonicNs() + kHooksTimeoutNs;
  for (int64_t ns = kHooksTimeoutNs;
       ns > 0 && state.followed && !state.ended && (categories & ~state.applied) != 0;
       ns = until_ns - MonotonicNs()) {
    state.changed.WaitFor(state.mutex, ns);
  }
}

void ReportFramework(uint32_t categories, std::vector<SourceReport>& reports) {
  State& state = Shared();
  const MutexLock lock(state.mutex);
  if (state.info.name.empty()) return;
  const uint32_t missing = state.missing & categories;
  for (const auto& [category, field] : kDetailFields) {
    if ((missing & category) == 0) continue;
    reports.push_back({{state.info.name, "", state.info.note}, field, category});
  }
  if (state.followed && !state.ended) state.late |= categories & state.wanted & ~state.applied;
  std::string note = missing != 0 ? state.info.note : "";
  if ((state.late & categories & ~missing & trace::kOperatorCategory) != 0) {
    note += note.empty() ? "" : "; ";
    note +=
        "its hooks were not on at the start, since a thread held the GIL or the machine was "
        "busy, so the first operators may be missing";
  }
  reports.push_back({{state.info.name, state.info.method, std::move(note)}});
}

}  // namespace profctl::agent

namespace agent = profctl::agent;

// A forked child may have inherited the mutex locked, and has no captures.

int64_t profctl_internal_follow(uint32_t applied) noexcept {
  if (agent::InForkedChild()) return -1;
  agent::State& state = agent::Shared();
  const profctl::MutexLock lock(state.mutex);
  state.followed = true;
  state.applied = applied;
  state.changed.SignalAll();
  while (!state.ended && !state.outdated && state.wanted == applied) {
    state.changed.Wait(state.mutex);
  }
  state.outdated = false;
  state.applied &= state.wanted;
  return state.ended ? -1 : int64_t{state.wanted};
}

void profctl_internal_wake_follower() noexcept {
  if (agent::InForkedChild()) return;
  agent::State& state = agent::Shared();
  const profctl::MutexLock lock(state.mutex);
  state.outdated = true;
  state.changed.SignalAll();
}

void profctl_internal_end_following() noexcept {
  if (agent::InForkedChild()) return;
  agent::State& state = agent::Shared();
  const profctl::MutexLock lock(state.mutex);
  state.ended = true;
  state.changed.SignalAll();
}

void profctl_internal_describe_framework(profctl_text name, profctl_text method, profctl_text note,
                                         uint32_t missing_kinds) noexcept {
  if (agent::InForkedChild()) return;
  try {
    profctl::trace::SourceInfo info{std::string(agent::View(name)),
                                    std::string(agent::View(method)),
                                    std::string(agent::View(note))};
    agent::State& state = agent::Shared();
    const profctl::MutexLock lock(state.mutex);
    state.info = std::move(info);
    state.missing = missing_kinds;
  } catch (const std::bad_alloc&) {
    return;  // Captures keep the previous description.
  }
}
