#include "python/native/steps.h"

namespace profctl::python {
namespace {

constinit bool explicit_steps = false;
constinit uint64_t next_explicit = 0;
constinit int64_t optimizer_steps = 0;
constinit profctl_internal_scope found_step{};

}  // namespace

profctl_internal_scope BeginExplicitStep(profctl_internal_place place, int64_t number) {
  if (!explicit_steps) profctl_internal_end(&found_step);
  explicit_steps = true;
  if (number < 0) number = static_cast<int64_t>(next_explicit);
  next_explicit = static_cast<uint64_t>(number) + 1;
  return profctl_internal_step_begin(place, number);
}

PyObject* NextStep(PyObject* /*module*/, PyObject* /*unused*/) {
  if (!explicit_steps) {
    profctl_internal_end(&found_step);
    // On a lane, because the program's own spans may be open across the optimizer's step.
    found_step = profctl_internal_step_begin(PROFCTL_ON_LANE, ++optimizer_steps);
  }
  return NewRef(Py_None);
}

}  // namespace profctl::python
