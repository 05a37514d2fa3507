// The steps' thread sleeps, or waits for a file, a socket or a child process. The edit is that such
// calls return at once.

#include "absl/strings/str_cat.h"
#include "analysis/advice/remedy.h"

namespace profctl::analysis {

Remedy RemedyBlockingCalls(const Study& study) {
  const Stacks& stacks = study.model.records->stacks;
  Remedy remedy = study.RemoveSampled([&stacks](const WallSample& sample) {
    const Stacks::Leaf leaf = stacks.stack(sample.stack).leaf;
    // A futex is how a thread waits for a pool that computes for it, unless it is one of Python's
    // own locks or queues.
    return sample.state == trace::WallState::kBlocked && leaf != Stacks::Leaf::kPyTorch &&
           (sample.call == WallSample::Call::kOther ||
            (sample.call == WallSample::Call::kFutex && leaf == Stacks::Leaf::kStandardLibrary));
  });
  remedy.message = absl::StrCat("steps are blocked in ",
                                remedy.place.empty() ? "several places" : remedy.place.Words(),
                                ". Leave what waits there to another thread, or do it less often.");
  return remedy;
}

}  // namespace profctl::analysis
