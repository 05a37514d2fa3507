// Steps wait for their data. The edit is that each batch is ready when it is asked for.

#include "absl/strings/str_cat.h"
#include "analysis/advice/remedy.h"

namespace profctl::analysis {

Remedy RemedyInput(const Study& study) {
  Remedy remedy = study.RemoveUse(Use::kData);
  const Loader loader = study.model.records->loader();
  const Place& place = remedy.place;
  if (place.whose == Place::Whose::kGilHolder) {
    remedy.message = absl::StrCat("loading waits for the GIL, which ", place.HolderWords(),
                                  ". Move that work to another process.");
  } else if (loader == Loader::kSingleProcess) {
    remedy.message =
        place.empty()
            ? "the DataLoader runs on the training thread. Give it workers, with num_workers."
            : place.Words() +
                  " runs on the training thread. Give the DataLoader workers, with num_workers.";
  } else if (place.whose == Place::Whose::kLoaderWorker) {
    remedy.message =
        absl::StrCat("the DataLoader's workers do not keep up with ", place.Words(),
                     ". Raise num_workers if CPUs are free, or make each sample cheaper to load.");
  } else if (loader == Loader::kWorkers) {
    remedy.message =
        "steps wait for the DataLoader's workers. If epochs are short, keep them with "
        "persistent_workers=True. Otherwise raise num_workers, or make samples cheaper to load.";
  } else {
    remedy.message = absl::StrCat("steps wait for ", Quoted(remedy.where),
                                  place.empty() ? "" : ", in " + place.Words(),
                                  ". Load ahead, on enough other threads or processes to keep up.");
  }
  return remedy;
}

}  // namespace profctl::analysis
