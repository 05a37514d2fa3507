// The object that span, step and collective give: a context manager, and a decorator.

#ifndef PROFCTL_PYTHON_NATIVE_SCOPE_H_
#define PROFCTL_PYTHON_NATIVE_SCOPE_H_

#include "python/native/python.h"

namespace profctl::python {

bool AddScopeType(PyObject* module);

// span(name, /, **args), step(number) and collective(name, group, sequence). For the last two, a
// negative number means the next.
PyObject* Span(PyObject* module, PyObject* const* args, Py_ssize_t count, PyObject* names);
PyObject* Step(PyObject* module, PyObject* number);
PyObject* Collective(PyObject* module, PyObject* args);

// set_decorator(decorate): calling a scope on a function gives decorate(scope, function), and
// span(function) gives decorate(None, function).
PyObject* SetDecorator(PyObject* module, PyObject* decorate);

// set_on_milestone(on_first): it is called before each step, collective or allocation until it
// returns true.
PyObject* SetOnMilestone(PyObject* module, PyObject* on_first);

// Calls that hook, if it is still set. Returns false if it raised.
bool CallOnMilestone();

}  // namespace profctl::python

#endif  // PROFCTL_PYTHON_NATIVE_SCOPE_H_
