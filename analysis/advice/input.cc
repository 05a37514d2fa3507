// Steps wait for their data. The edit is that each batch is ready when it is asked for.

#include "absl/strings/str_cat.h"
#include "analysis/advice/remedy.h"

namespace profctl::analysis {

Remedy RemedyInput(const Study& study) {
  Remedy remedy = study.RemoveUse(Use::kData);
  const Loader loader = study.model.records->loader();
  if (loader == Loader::kSingleProcess) {
    remedy.message =
        "the DataLoader runs on the training thread. Give it workers, with num_workers.";
  } else if (loader == Loader::kWorkers) {
    remedy.message =
        "the DataLoader's workers do not keep up. Raise num_workers if CPUs are free, or make each "
        "sample cheaper to load.";
  } else {
    remedy.message = absl::StrCat("steps wait for ", Quoted(remedy.where),
                                  ". Load ahead, on enough other threads or processes to keep up.");
  }
  return remedy;
}

}  // namespace profctl::analysis
