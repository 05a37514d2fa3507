// Numbers the process's steps: those that the program marks, and until it does, those that end
// with a step of PyTorch's optimizer.

#ifndef PROFCTL_PYTHON_NATIVE_STEPS_H_
#define PROFCTL_PYTHON_NATIVE_STEPS_H_

#include "agent/bridge/bridge.h"
#include "python/native/python.h"

namespace profctl::python {

// A negative `number` means one more than the last.
profctl_internal_scope BeginExplicitStep(profctl_internal_place place, int64_t number);

// The global hooks of optimizers. They are always on, so that all ranks number their steps alike.
PyObject* BeforeOptimizer(PyObject* module, PyObject* const* args, Py_ssize_t count);
PyObject* AfterOptimizer(PyObject* module, PyObject* const* args, Py_ssize_t count);

// Ends the step that began with the last step of the optimizer, for a job that has finished.
PyObject* EndFoundStep(PyObject* module, PyObject* unused);

// The hook is called at the end of each step that the optimizer makes, until it returns true.
PyObject* SetOnStep(PyObject* module, PyObject* hook);

}  // namespace profctl::python

#endif  // PROFCTL_PYTHON_NATIVE_STEPS_H_
