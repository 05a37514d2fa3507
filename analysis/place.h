// The place in the job's code that a finding or a piece of advice comes down to.

#ifndef PROFCTL_ANALYSIS_PLACE_H_
#define PROFCTL_ANALYSIS_PLACE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "analysis/frame.h"

namespace profctl::analysis {

struct Place {
  enum class Whose : uint8_t { kSteps, kGilHolder, kLoaderWorker };

  bool empty() const { return function.empty(); }
  // "train.py:88", or empty for a native function.
  std::string_view source() const { return is_executing ? Frame::Parse(function).source : ""; }
  // "`push_metrics` (train.py:88)"
  std::string Words() const;
  // Of kGilHolder: "thread 4711 holds in `serialize` (log.py:9)"
  std::string HolderWords() const;

  std::string function;      // A frame, as in a stack. Empty unless samples name one.
  bool is_executing = true;  // A Python frame has the line that was executing, not the `def`'s.
  Whose whose = Whose::kSteps;
  uint32_t tid = 0;  // The thread of most of its samples, or 0 if no one thread has most.
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_PLACE_H_
