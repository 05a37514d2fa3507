// The folder in which the processes of one `profctl run` leave their profiles and their errors.
// preload/handover.h names its files.

#ifndef PROFCTL_CLIENT_RUN_RUN_FOLDER_H_
#define PROFCTL_CLIENT_RUN_RUN_FOLDER_H_

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/capture/capture.h"
#include "trace/file/capture_writer.h"

namespace profctl::cli {

class RunFolder {
 public:
  // Makes a new folder, whose path is `prefix` and six more characters.
  static absl::StatusOr<RunFolder> Create(const std::string& prefix);

  const std::string& path() const { return path_; }

  // Has each worker profile itself from its start to its exit.
  absl::Status AskForProfiles(const client::Sources& sources) const;

  // Returns the errors that workers have written since the last call, without repeats.
  std::vector<std::string> TakeNewErrors();

  // Ends the profiles that have grown too large for the disk. Call it often while workers write.
  void CutOffLargeProfiles() const;

  bool HasHadWorker() const;
  bool HasWaitedForTraining() const;

  // Writes the profiles as one capture, as far as each has come. NotFound if there is none, and
  // DataLoss if it cannot be written.
  absl::Status Merge(trace::CaptureWriter& writer) const;

  void Remove() const;

 private:
  explicit RunFolder(std::string path);

  std::string path_;
  uint64_t budget_bytes_;  // For all profiles together.
  std::set<std::string> errors_;
};

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_RUN_RUN_FOLDER_H_
