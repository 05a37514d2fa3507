// Steps wait while a checkpoint is saved. The edit is that it is saved beside them.

#include "absl/strings/str_cat.h"
#include "analysis/advice/remedy.h"

namespace profctl::analysis {

Remedy RemedyCheckpoints(const Study& study) {
  Remedy remedy = study.RemoveUse(Use::kCheckpoint);
  remedy.message = absl::StrCat("steps wait while checkpoints are saved",
                                remedy.place.empty() ? "" : " in " + remedy.place.Words(),
                                ", as often as in this capture. Save in the background, as "
                                "torch.distributed.checkpoint.async_save does, or less often.");
  return remedy;
}

}  // namespace profctl::analysis
