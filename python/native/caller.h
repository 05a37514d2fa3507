// Finds out whether a `with` block can be suspended. One that can does not nest with the other
// spans of its thread, so it belongs on a lane.

#ifndef PROFCTL_PYTHON_NATIVE_CALLER_H_
#define PROFCTL_PYTHON_NATIVE_CALLER_H_

#include "python/native/python.h"

namespace profctl::python {

// The frame of the generator or coroutine whose block is being entered or left, or null for a plain
// function's. It looks past the frames of context managers that wrap ours. Only for comparing.
const void* SuspendableCaller();

}  // namespace profctl::python

#endif  // PROFCTL_PYTHON_NATIVE_CALLER_H_
