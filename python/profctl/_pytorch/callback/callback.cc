// profctl's RecordFunction callback. PyTorch has no stable C++ interface, so build.py compiles this
// against the job's own copy. It is C++17, and one translation unit, since PyTorch's headers take
// most of the time. __init__.py calls the functions below, one thread at a time.

#include <ATen/record_function.h>

#include <cstdint>
#include <unordered_set>
#include <utility>

#include "allocator.h"
#include "device_waits.h"
#include "operators.h"
#include "python_ranges.h"
#include "ranges.h"

#if PROFCTL_DISTRIBUTED
#include "c10d_kernel.h"
#include "groups.h"
#include "reducer.h"
#include "waits.h"
#include "work.h"
#endif

namespace profctl::pytorch {
namespace {

// Adds and removes one callback. A disabled one would still cost 1% of a small step, since
// autograd goes through all of them for each node.
class Subscription {
 public:
  explicit Subscription(const at::RecordFunctionCallback& callback) : callback_(callback) {}

  void Switch(bool on) {
    if (on && handle_ == 0) handle_ = at::addGlobalCallback(callback_);
    if (!on && handle_ != 0) at::removeCallback(std::exchange(handle_, 0));
  }

 private:
  at::RecordFunctionCallback callback_;
  at::CallbackHandle handle_ = 0;
};

std::unordered_set<at::RecordScope> OperatorScopes() {
  std::unordered_set<at::RecordScope> scopes;
  for (int i = 0; i < static_cast<int>(at::RecordScope::NUM_SCOPES); ++i) {
    scopes.insert(static_cast<at::RecordScope>(i));
  }
  scopes.erase(at::RecordScope::USER_SCOPE);
  return scopes;
}

using Callback = at::RecordFunctionCallback;
Subscription ranges(
    Callback(BeginRange, EndRange).needsInputs(true).scopes({at::RecordScope::USER_SCOPE}));
Subscription plain(Callback(BeginOperator, EndOperator).scopes(OperatorScopes()));
Subscription detailed(Callback(BeginWithDetail, EndWithDetail)
                          .needsInputs(true)
                          .needsOutputs(true)
                          .scopes(OperatorScopes()));

}  // namespace
}  // namespace profctl::pytorch

namespace pytorch = profctl::pytorch;

extern "C" {

// Call it once, before the other functions. `stack_writer` may be null.
PROFCTL_EXPORT void profctl_torch_attach(pytorch::PythonStack::Writer stack_writer,
                                         const char* torch_folder) {
  pytorch::python_stack.Set(stack_writer, torch_folder);
}

// Switches the callbacks to record exactly `kinds`. Returns the kinds that it cannot record.
PROFCTL_EXPORT uint32_t profctl_torch_switch(uint32_t kinds) {
  constexpr uint32_t kDetail =
      PROFCTL_KIND_SHAPES | PROFCTL_KIND_STACK | PROFCTL_KIND_FLOPS | PROFCTL_KIND_MODULES;
  const bool operators = (kinds & PROFCTL_INTERNAL_KIND_OPERATORS) != 0;
  const bool only_ranges = (kinds & PROFCTL_KIND_SPAN) != 0 && !operators;
  const bool device_memory = (kinds & PROFCTL_KIND_MEMORY) != 0 && pytorch::HasDevice();
  const bool detail = (kinds & kDetail) != 0 || device_memory;
  uint32_t failed = pytorch::python_stack.readable() ? 0 : PROFCTL_KIND_STACK;
  // Switch off before switching on, so that no event is recorded by two callbacks.
  if (!only_ranges) pytorch::PythonRanges::Switch(false);
  pytorch::ranges.Switch(operators);
  if (!pytorch::Quietly([&] { pytorch::PythonRanges::Switch(only_ranges); })) {
    pytorch::ranges.Switch(true);
  }
  (detail ? pytorch::plain : pytorch::detailed).Switch(false);
  (detail ? pytorch::detailed : pytorch::plain).Switch(operators);
  // Blocks of an earlier recording would be freed in this one without having been allocated. A
  // forked child only switches off, and so takes no lock that a lost thread may hold.
  static bool had_device_memory = false;
  if (!std::exchange(had_device_memory, device_memory) && device_memory) {
    pytorch::device_memory.Clear();
  }
  if (!pytorch::RecordingAllocator::Switch((kinds & PROFCTL_KIND_MEMORY) != 0))
    failed |= PROFCTL_KIND_MEMORY;
  const bool waits = (kinds & PROFCTL_KIND_PHASE) != 0;
  const bool reads = waits || (profctl_internal_keeps_summaries() && pytorch::HasDevice());
  if (reads && !pytorch::Quietly(pytorch::WatchDeviceReads)) failed |= PROFCTL_KIND_PHASE;
#if PROFCTL_DISTRIBUTED
  if (!waits) pytorch::backward_futures.Forget();
#endif
  return failed & kinds;
}

// Sets the module that the thread's operators belong to, and returns the previous one. Any thread
// may call it.
PROFCTL_EXPORT const char* profctl_torch_set_path(const char* path) {
  return std::exchange(pytorch::open_operators.module, path);
}

#if PROFCTL_DISTRIBUTED

// Returns 0 if PyTorch refuses.
PROFCTL_EXPORT int profctl_torch_watch_collectives() {
  return pytorch::Quietly(pytorch::WatchCollectives) ? 1 : 0;
}

// Returns what could not be recorded so far, as a mask of Unseen.
PROFCTL_EXPORT uint32_t profctl_torch_unseen() { return pytorch::unseen; }

// Sets the suffix that is appended to c10d's name for each group.
PROFCTL_EXPORT void profctl_torch_set_group_suffix(const char* suffix) {
  pytorch::groups.SetSuffix(suffix);
}

// Gives the group that c10d calls `in_c10d` another name, until the suffix changes.
PROFCTL_EXPORT void profctl_torch_rename_group(const char* in_c10d, const char* name) {
  pytorch::groups.Rename(in_c10d, name);
}

// Says that the group may have had collectives before they were watched.
PROFCTL_EXPORT void profctl_torch_mark_older_group(const char* group) {
  pytorch::groups.MarkOlder(group);
}

// Call these two around a send or a receive, on its thread. A negative `sequence` means that it has
// no number. `skipped` is how much all such transfers have added to the backend's counter.
PROFCTL_EXPORT void profctl_torch_before_transfer(int32_t peer, int64_t sequence) {
  pytorch::announced_transfer = {peer, sequence};
}

PROFCTL_EXPORT void profctl_torch_after_transfer(const char* group, const char* backend,
                                                 int64_t skipped) {
  pytorch::announced_transfer.reset();
  pytorch::groups.SetSkipped(group, backend, skipped);
}

// The group's calls on this thread are launched together, at profctl_torch_end_batch.
PROFCTL_EXPORT void profctl_torch_start_batch(const char* group) { pytorch::batches[group] = {}; }

// If the batch has a Work, the caller then passes it through torch.classes.profctl.Batch.track.
PROFCTL_EXPORT void profctl_torch_end_batch(const char* group, int has_work) {
  pytorch::EndBatch(group, has_work != 0);
}

// Returns the collectives of the future that this thread has just taken from a Work, or null. The
// caller frees them with profctl_torch_free_awaited.
PROFCTL_EXPORT pytorch::Awaited* profctl_torch_take_awaited() {
  const auto awaited = std::exchange(pytorch::awaited_by_last_future, {});
  return awaited ? new pytorch::Awaited(*awaited) : nullptr;
}

PROFCTL_EXPORT void profctl_torch_free_awaited(pytorch::Awaited* awaited) { delete awaited; }

// Call these two around a wait for a future, on its thread.
PROFCTL_EXPORT pytorch::Wait* profctl_torch_begin_wait(const pytorch::Awaited* awaited) {
  return new pytorch::Wait("Future.wait", *awaited);
}

PROFCTL_EXPORT void profctl_torch_end_wait(pytorch::Wait* wait) { delete wait; }

#endif
}
