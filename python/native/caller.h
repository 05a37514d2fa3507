// Questions about the Python code that has called us.

#ifndef PROFCTL_PYTHON_NATIVE_CALLER_H_
#define PROFCTL_PYTHON_NATIVE_CALLER_H_

#include "python/native/python.h"

namespace profctl::python {

// Returns the frame of the generator or coroutine whose block is being entered or left, or null for
// a plain function. It skips the frames of context managers that wrap ours. The result is only for
// comparing. It matters because a block that can be suspended does not nest with the other spans of
// its thread.
const void* SuspendableCaller();

// Whether the running function was called, however indirectly, from `outer`, and that is a frame of
// the same function. `outer` may be long gone.
bool IsCalledAgainFrom(const void* outer);

}  // namespace profctl::python

#endif  // PROFCTL_PYTHON_NATIVE_CALLER_H_
