#include "python/native/steps.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "python/native/caller.h"

namespace profctl::python {
namespace {

constinit bool explicit_steps = false;
constinit uint64_t next_explicit = 0;
constinit int64_t optimizer_steps = 0;
constinit profctl_internal_scope found_step{};

constinit PyObject* on_step = nullptr;
constinit uint64_t on_step_version = 0;

// The thread's outermost optimizer step. Those inside it, as of a wrapper, are part of it. A step
// that raises is never ended, so this must keep nothing alive: the frame is only for comparing.
struct OpenOptimizer {
  const void* frame;
  profctl_internal_scope phase;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local OpenOptimizer open{};

// With several optimizers, only the leader's steps end a training step. Another becomes the leader
// when it steps twice while the leader has not.
class Lead {
 public:
  bool IsTakenBy(const void* optimizer) {
    const auto end = others_.begin() + count_;
    if (leader_ != nullptr && leader_ != optimizer &&
        std::find(others_.begin(), end, optimizer) == end) {
      if (count_ < others_.size()) others_[count_++] = optimizer;
      return false;
    }
    leader_ = optimizer;
    count_ = 0;
    return true;
  }

 private:
  const void* leader_ = nullptr;
  std::array<const void*, 16> others_{};  // Those that stepped since the leader did.
  size_t count_ = 0;
};
constinit Lead lead;

bool CallOnStep() {
  const Ref hook(NewRef(on_step));
  const uint64_t version = on_step_version;
  const Ref done(PyObject_CallNoArgs(hook.get()));
  if (done.get() == Py_True && version == on_step_version) Assign(on_step, Py_None);
  return static_cast<bool>(done);
}

}  // namespace

profctl_internal_scope BeginExplicitStep(profctl_internal_place place, int64_t number) {
  if (!explicit_steps) profctl_internal_end(&found_step);
  explicit_steps = true;
  if (number < 0) number = static_cast<int64_t>(next_explicit);
  next_explicit = static_cast<uint64_t>(number) + 1;
  return profctl_internal_step_begin(place, number);
}

PyObject* BeforeOptimizer(PyObject* /*module*/, PyObject* const* /*args*/, Py_ssize_t /*count*/) {
  if (open.frame != nullptr) {
    if (IsCalledAgainFrom(open.frame)) return NewRef(Py_None);
    // That step raised. If a span around it has cut its phase since, nothing was lost.
    if (!profctl_internal_is_open(&open.phase)) open.phase = {.ticket = open.phase.ticket};
    profctl_internal_end(&open.phase);
  }
  const profctl_text name = profctl_text_of("optimizer");
  open = {PyEval_GetFrame(), profctl_internal_phase_begin(name, name)};
  return NewRef(Py_None);
}

PyObject* AfterOptimizer(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count) {
  if (count == 0 || open.frame != PyEval_GetFrame()) return NewRef(Py_None);
  open.frame = nullptr;
  profctl_internal_end(&open.phase);
  if (!lead.IsTakenBy(args[0])) return NewRef(Py_None);
  if (on_step != nullptr && !CallOnStep()) return nullptr;
  if (!explicit_steps) {
    profctl_internal_end(&found_step);
    // The step goes on a lane, because the program's own spans may be open across the optimizer's
    // step.
    found_step = profctl_internal_step_begin(PROFCTL_ON_LANE, ++optimizer_steps);
  }
  return NewRef(Py_None);
}

PyObject* EndFoundStep(PyObject* /*module*/, PyObject* /*unused*/) {
  // End only the milestone. If the span ended too, it would count as a complete step.
  const profctl_internal_scope milestone{.ticket = std::exchange(found_step.ticket, 0)};
  profctl_internal_end(&milestone);
  return NewRef(Py_None);
}

PyObject* SetOnStep(PyObject* /*module*/, PyObject* hook) {
  Assign(on_step, hook);
  ++on_step_version;
  return NewRef(Py_None);
}

}  // namespace profctl::python
