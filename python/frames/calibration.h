// Finds the interpreter's layout by experiment. It runs a little Python code, looks for what the
// public API says of that code's frames in the interpreter's memory, and then checks that the stack
// reads as it should. So a version that it does not understand is refused, and never misread.

#ifndef PROFCTL_PYTHON_FRAMES_CALIBRATION_H_
#define PROFCTL_PYTHON_FRAMES_CALIBRATION_H_

#include "python/frames/layout.h"

namespace profctl::frames {

// Returns null, or what went wrong. It needs the GIL, and leaves no exception set.
const char* Calibrate(Layout& layout);

}  // namespace profctl::frames

#endif  // PROFCTL_PYTHON_FRAMES_CALIBRATION_H_
