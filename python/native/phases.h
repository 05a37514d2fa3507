// Marks the phases of a PyTorch step, its waits, and garbage collections. These are called from the
// job's own code, so they are native: they cost little, and torch.compile finds no frame in them to
// compile.

#ifndef PROFCTL_PYTHON_NATIVE_PHASES_H_
#define PROFCTL_PYTHON_NATIVE_PHASES_H_

#include "python/native/python.h"

namespace profctl::python {

// Phased(function, name) is a function or a method that is a phase, unless it is called in one.
//
// DeviceWait(function, name) is one that only waits for a device.
//
// Uncompiled(function) is one in which torch.compile compiles nothing.
//
// torch.compile passes no `self` to these three, so a class gets them through patches.as_method.
//
// ModuleCall() stands in for Module._compiled_call_impl, through which a module's call goes where
// it is not None. It is None but for the outermost module, whose call is the phase "forward".
// Module hooks would put every module on PyTorch's slow path, be pickled with the model, and be
// traced by torch.compile.
bool AddPhaseTypes(PyObject* module);

// watch_modules(on, find_paths, set_path) returns whether ModuleCall can be removed now.
// `find_paths(module)` gives bytes that live for ever by the id of each module inside it, and
// `set_path` is the address of a `const char* (*)(const char* path)` that returns the thread's
// last.
PyObject* WatchModules(PyObject* module, PyObject* args);

// Gives Uncompiled the function with which PyTorch switches its compiler.
PyObject* SetCompilerSwitch(PyObject* module, PyObject* set_eval_frame);

// For gc.callbacks.
PyObject* OnCollection(PyObject* module, PyObject* const* args, Py_ssize_t count);

}  // namespace profctl::python

#endif  // PROFCTL_PYTHON_NATIVE_PHASES_H_
