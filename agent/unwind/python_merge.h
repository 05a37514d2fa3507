// Puts a sample's Python frames in place of the native frames that were running them.

#ifndef PROFCTL_AGENT_UNWIND_PYTHON_MERGE_H_
#define PROFCTL_AGENT_UNWIND_PYTHON_MERGE_H_

#include <string>
#include <string_view>

namespace profctl::agent {

// Innermost first, with a separator after every frame.
struct FrameList {
  std::string_view text;
  bool whole = true;  // It reaches the outermost frame.
};

// The name of a sample with these frames.
std::string StackText(const FrameList& frames);

// Returns the native frames inside the innermost interpreter loop, then the Python frames, then the
// native frames outside the outermost loop. The result's text is in `storage`.
FrameList MergePythonFrames(const FrameList& native, const FrameList& python, std::string& storage);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_UNWIND_PYTHON_MERGE_H_
