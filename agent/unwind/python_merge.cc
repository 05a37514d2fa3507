#include "agent/unwind/python_merge.h"

#include <algorithm>
#include <cstddef>

#include "absl/strings/str_cat.h"
#include "trace/model/event.h"

namespace profctl::agent {
namespace {

// CPython exports the first, so a stripped build has the name too. A build with tail calls has a
// function for each instruction.
bool IsInterpreterLoop(std::string_view frame) {
  return frame.starts_with("_PyEval_EvalFrameDefault") || frame.starts_with("_TAIL_CALL_");
}

}  // namespace

std::string StackText(const FrameList& frames) {
  return frames.whole && !frames.text.empty()
             ? std::string(frames.text.substr(0, frames.text.size() - 1))
             : absl::StrCat(frames.text, trace::kIncompleteFrame);
}

FrameList MergePythonFrames(const FrameList& native, const FrameList& python,
                            std::string& storage) {
  size_t inside_end = native.text.size();
  size_t outside_begin = native.text.size();
  for (size_t begin = 0; begin < native.text.size();) {
    const size_t end = native.text.find(trace::kFrameSeparator, begin) + 1;
    if (IsInterpreterLoop(native.text.substr(begin))) {
      inside_end = std::min(inside_end, begin);
      outside_begin = end;
    }
    begin = end;
  }
  storage.assign(native.text.substr(0, inside_end)).append(python.text);
  // In a stack that is cut short, the last loop to be seen need not be the outermost.
  const bool whole = native.whole && python.whole;
  if (whole) storage.append(native.text.substr(outside_begin));
  return {storage, whole};
}

}  // namespace profctl::agent
