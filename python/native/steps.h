// Numbers the process's steps: those that the program marks, and until it does, those that end
// with each optimizer step.

#ifndef PROFCTL_PYTHON_NATIVE_STEPS_H_
#define PROFCTL_PYTHON_NATIVE_STEPS_H_

#include "agent/bridge/bridge.h"
#include "python/native/python.h"

namespace profctl::python {

// A negative `number` means one more than the last.
profctl_internal_scope BeginExplicitStep(profctl_internal_place place, int64_t number);

// Ends the step that the optimizer's hook began, and begins the next.
PyObject* NextStep(PyObject* module, PyObject* unused);

}  // namespace profctl::python

#endif  // PROFCTL_PYTHON_NATIVE_STEPS_H_
