// Collections of garbage stop the steps. The edit is that there are none.

#include "analysis/advice/remedy.h"

namespace profctl::analysis {

Remedy RemedyCollections(const Study& study) {
  Remedy remedy = study.RemoveUse(Use::kCollection);
  remedy.place = {};  // A collection begins wherever the thread happens to be.
  remedy.message =
      "garbage collections stop the steps. Call gc.freeze() once the job is set up, or disable "
      "them and collect rarely, in the same step on every rank.";
  return remedy;
}

}  // namespace profctl::analysis
