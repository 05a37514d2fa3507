// The place in the job's code that a finding or a piece of advice comes down to.

#ifndef PROFCTL_ANALYSIS_PLACE_H_
#define PROFCTL_ANALYSIS_PLACE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "analysis/frame.h"

namespace profctl::analysis {

struct Place {
  enum class Whose : uint8_t { kSteps, kGilHolder, kLoaderWorker };

  bool empty() const { return function.empty(); }
  // "train.py:88", or empty for a native function.
  std::string_view source() const { return is_executing ? Frame::Parse(function).source : ""; }
  // "`push_metrics` (train.py:88)"
  std::string Words() const {
    const Frame frame = Frame::Parse(function);
    if (frame.source.empty()) return absl::StrCat("`", function, "`");
    // A generator expression or a lambda goes by the function that it is in.
    return absl::StrCat("`", frame.name.substr(0, frame.name.find(".<locals>.<")), "` (",
                        frame.source, ")");
  }
  // Of kGilHolder: "thread 4711 holds in `serialize` (log.py:9)"
  std::string HolderWords() const {
    return absl::StrCat(tid != 0 ? absl::StrCat("thread ", tid) : "another thread", " holds",
                        empty() ? "" : " in " + Words());
  }

  std::string function;      // A frame, as in a stack. Empty unless samples name one.
  bool is_executing = true;  // A Python frame has the line that was executing, not the `def`'s.
  Whose whose = Whose::kSteps;
  uint32_t tid = 0;  // The thread of most of its samples, or 0 if no one thread has most.
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_PLACE_H_
