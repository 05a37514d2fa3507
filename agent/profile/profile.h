// A profile that a process keeps of itself: its config, its state, and the thread that writes its
// file. <profctl/profile.h> explains the controls.
//
//   Profile& profile = *Profile::Make();
//   profile.Configure(config);
//   profile.Run(recorder);
//   profile.Dump(/*finished=*/true);
//
// Every use of a file is handed to that thread, whose descriptors the job cannot touch. It lasts
// from the first run on, so finishing at exit starts no thread.
//
// Thread-safe. A forked child must not touch one that has run.

#ifndef PROFCTL_AGENT_PROFILE_PROFILE_H_
#define PROFCTL_AGENT_PROFILE_PROFILE_H_

#include <sys/types.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "agent/consumers/recorder.h"
#include "agent/profile/totals.h"
#include "base/mutex.h"
#include "profctl/v1/profile_config.pb.h"

namespace profctl::profile {

class Recording;

class Profile {
 public:
  // It is never destroyed, so that it can be used while the process exits.
  static Profile* Make();

  // Takes a config from ReadConfig. Finishes any file that is open, and clears the totals.
  absl::Status Configure(const v1::ProfileConfig& config) ABSL_LOCKS_EXCLUDED(mutex_);
  v1::ProfileConfig config() const ABSL_LOCKS_EXCLUDED(mutex_);

  absl::Status Run(agent::Recorder& recorder) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status Stop() ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status SetPaused(bool paused) ABSL_LOCKS_EXCLUDED(mutex_);

  // Gives a sentence for each thing that the file lacks.
  absl::StatusOr<std::vector<std::string>> Dump(bool finished) ABSL_LOCKS_EXCLUDED(mutex_);

  absl::StatusOr<std::string> Dumps(const TotalsLayout& layout, bool reset)
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  using Work = absl::FunctionRef<absl::Status()>;
  struct Task {
    Work work;
    absl::Status status;
    bool out_of_memory = false;
    bool done = false;
  };

  Profile();
  ~Profile();

  // Runs `work` with the mutex held, on the profile's thread if there is one, and waits for it.
  // Without the thread there is no recording. Throws std::bad_alloc if `work` did.
  absl::Status Perform(Work work) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status StartThread() ABSL_LOCKS_EXCLUDED(mutex_);
  void RunTask(Task& task) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::Status Open(agent::Recorder& recorder) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Finish() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  [[noreturn]] void KeepWriting() ABSL_LOCKS_EXCLUDED(mutex_);

  mutable Mutex mutex_;
  CondVar task_changed_;
  Task* task_ ABSL_GUARDED_BY(mutex_) = nullptr;
  v1::ProfileConfig config_ ABSL_GUARDED_BY(mutex_);
  std::string path_ ABSL_GUARDED_BY(mutex_);  // Absolute. Empty until Configure.
  // The file that this process has taken for each absolute path with the default filename.
  std::map<std::string, std::string> claimed_ ABSL_GUARDED_BY(mutex_);
  pid_t configured_by_ ABSL_GUARDED_BY(mutex_) = 0;
  pid_t thread_started_by_ ABSL_GUARDED_BY(mutex_) = 0;
  Totals totals_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<Recording> recording_ ABSL_GUARDED_BY(mutex_);
  // The losses of the file that was finished last.
  std::vector<std::string> losses_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace profctl::profile

#endif  // PROFCTL_AGENT_PROFILE_PROFILE_H_
