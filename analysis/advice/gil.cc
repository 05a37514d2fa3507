// The steps' thread waits for the GIL while another thread runs Python. The edit is that it never
// waits.

#include "absl/strings/str_cat.h"
#include "analysis/advice/remedy.h"

namespace profctl::analysis {

Remedy RemedyGil(const Study& study) {
  Remedy remedy = study.RemoveSampled(
      [](const WallSample& sample) { return sample.state == trace::WallState::kWantsGil; });
  remedy.message = absl::StrCat("steps wait for the GIL, which ", remedy.place.HolderWords(),
                                ". Move that work to another process, or do less of it.");
  return remedy;
}

}  // namespace profctl::analysis
