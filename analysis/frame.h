// What the text of one frame of a stack says.

#ifndef PROFCTL_ANALYSIS_FRAME_H_
#define PROFCTL_ANALYSIS_FRAME_H_

#include <string_view>

namespace profctl::analysis {

struct Frame {
  // A Python frame reads `name (file:line)`. Anything else is a native function's name.
  static Frame Parse(std::string_view text);

  std::string_view name;
  std::string_view source;  // `file:line`. These two are empty for a native frame.
  std::string_view file;
};

// Whether a native frame is the C or C++ library's, the interpreter's or profctl's, or has no name.
bool IsNativeRuntime(std::string_view frame);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_FRAME_H_
