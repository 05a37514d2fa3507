#include "agent/profile/profile.h"

#include <unistd.h>

#include <algorithm>
#include <exception>
#include <filesystem>
#include <new>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agent/os/background_thread.h"
#include "agent/profile/config.h"
#include "agent/profile/default_file.h"
#include "agent/profile/growing_file.h"
#include "agent/profile/recording.h"
#include "base/status_macros.h"
#include "base/system_clock.h"

namespace profctl::profile {
namespace {

constexpr int64_t kRestNs = 25'000'000;
// The pause between turns when the writer is behind. It is long enough for a control to take the
// mutex.
constexpr int64_t kYieldNs = 200'000;

// An absolute path keeps the file where it is when the program changes its directory.
absl::StatusOr<std::string> Absolute(const std::string& path) {
  std::error_code error;
  std::string absolute = std::filesystem::absolute(path, error).string();
  if (error) return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot write ", path));
  return absolute;
}

// The trial has a thread of its own, since a process may still fork between SetConfig and its first
// run, and the child would lack a thread that was to last.
absl::Status TryFile(const std::string& path) {
  std::optional<absl::Status> tried;
  ASSIGN_OR_RETURN(
      agent::BackgroundThread thread,
      agent::StartBackgroundThread("profctl-trial", [&] { tried = GrowingFile::Try(path); }));
  thread.Join();
  if (!tried) throw std::bad_alloc();
  return *tried;
}

}  // namespace

Profile* Profile::Make() { return new Profile(); }

Profile::Profile() : config_(DefaultConfig()) {}

Profile::~Profile() = default;

absl::Status Profile::Configure(const v1::ProfileConfig& config) {
  absl::StatusOr<std::string> path = Absolute(config.filename());
  return Perform([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (recording_ != nullptr && recording_->running()) {
      return absl::FailedPreconditionError(
          R"(the profile is running; call SetState("stop") or Dump before SetConfig)");
    }
    absl::Status tried = path.status();
    if (tried.ok()) {
      // A trial of the default file itself would get in the way of the process that takes it.
      tried = TryFile(config.filename() == kDefaultFilename ? PathWithPid(*path) : *path);
    }
    if (!tried.ok()) {
      return absl::InvalidArgumentError(absl::StrCat("filename: ", tried.message()));
    }
    if (recording_ != nullptr) {
      RETURN_IF_ERROR(Finish());
    }
    config_ = config;
    path_ = *std::move(path);
    configured_by_ = getpid();
    totals_ = {};
    losses_.clear();
    return absl::OkStatus();
  });
}

v1::ProfileConfig Profile::config() const {
  const MutexLock lock(mutex_);
  return config_;
}

absl::Status Profile::Run(agent::Recorder& recorder) {
  RETURN_IF_ERROR(StartThread());
  return Perform([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (recording_ == nullptr) {
      RETURN_IF_ERROR(Open(recorder));
    }
    recording_->Run();
    return recording_->status();
  });
}

absl::Status Profile::Open(agent::Recorder& recorder) {
  if (configured_by_ != 0 && configured_by_ != getpid()) {
    return absl::FailedPreconditionError(absl::StrCat(
        path_, " is the parent process's; call SetConfig with another filename after forking"));
  }
  ASSIGN_OR_RETURN(std::string path, Absolute(path_.empty() ? config_.filename() : path_));
  const std::string asked = path;
  const bool claims = config_.filename() == kDefaultFilename && !claimed_.contains(asked);
  if (claims) {
    ASSIGN_OR_RETURN(path, ClaimDefaultFile(asked));
    claimed_[asked] = path;
  } else if (config_.filename() == kDefaultFilename) {
    path = claimed_[asked];
  }
  absl::StatusOr<std::unique_ptr<Recording>> recording =
      Recording::Create(recorder, config_, path, config_.aggregate_stats() ? &totals_ : nullptr);
  if (!recording.ok()) {
    if (claims) {
      unlink(path.c_str());
      claimed_.erase(asked);
    }
    return recording.status();
  }
  if (path != asked) {
    path_ = path;
    config_.set_filename(std::filesystem::path(path).filename().string());
  }
  recording_ = *std::move(recording);
  return absl::OkStatus();
}

absl::Status Profile::Stop() {
  return Perform([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (recording_ == nullptr) return absl::OkStatus();
    recording_->Stop();
    if (config_.continuous_dump()) recording_->Dump();
    return recording_->status();
  });
}

absl::Status Profile::SetPaused(bool paused) {
  return Perform([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (recording_ == nullptr) return absl::OkStatus();
    recording_->SetPaused(paused);
    return recording_->status();
  });
}

absl::Status Profile::Finish() {
  recording_->Stop();
  recording_->Dump();
  losses_ = recording_->ListLosses();
  return std::exchange(recording_, nullptr)->status();
}

absl::StatusOr<std::vector<std::string>> Profile::Dump(bool finished) {
  std::vector<std::string> losses;
  const auto dump = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (recording_ == nullptr) {
      return absl::FailedPreconditionError(
          R"(there is no profile to dump, or it is finished; SetState("run") starts one)");
    }
    if (finished) {
      RETURN_IF_ERROR(Finish());
      losses = losses_;
      return absl::OkStatus();
    }
    recording_->Dump();
    losses = recording_->ListLosses();
    return recording_->status();
  };
  RETURN_IF_ERROR(Perform(dump));
  return losses;
}

absl::StatusOr<std::string> Profile::Dumps(const TotalsLayout& layout, bool reset) {
  std::string text;
  const auto write = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) -> absl::Status {
    if (!config_.aggregate_stats()) {
      return absl::FailedPreconditionError(
          "no totals are kept; call SetConfig with aggregate_stats true before running");
    }
    if (recording_ != nullptr) recording_->CatchUp();
    ASSIGN_OR_RETURN(
        text, totals_.Write(layout, recording_ != nullptr ? recording_->ListLosses() : losses_));
    if (reset) totals_ = {};
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(Perform(write));
  return text;
}

absl::Status Profile::StartThread() {
  const MutexLock lock(mutex_);
  if (thread_started_by_ != 0) return absl::OkStatus();
  RETURN_IF_ERROR(
      agent::StartBackgroundThread("profctl-profile", [this] { KeepWriting(); }).status());
  thread_started_by_ = getpid();
  return absl::OkStatus();
}

absl::Status Profile::Perform(Work work) {
  const MutexLock lock(mutex_);
  if (thread_started_by_ == 0) return work();
  // A child that was made without running the fork handlers would wait for ever.
  if (thread_started_by_ != getpid()) {
    return absl::FailedPreconditionError("the profile is the parent process's");
  }
  while (task_ != nullptr) task_changed_.Wait(mutex_);
  Task task{.work = work};
  task_ = &task;
  task_changed_.SignalAll();
  while (!task.done) task_changed_.Wait(mutex_);
  if (task.out_of_memory) throw std::bad_alloc();
  return task.status;
}

void Profile::RunTask(Task& task) {
  try {
    task.status = task.work();
  } catch (const std::exception&) {
    task.out_of_memory = true;
    if (recording_ != nullptr) recording_->FailForMemory();
  }
  task.done = true;
  task_changed_.SignalAll();
}

void Profile::KeepWriting() {
  const MutexLock lock(mutex_);
  for (int64_t due_ns = 0;;) {
    if (recording_ != nullptr && MonotonicNs() >= due_ns) {
      bool behind = false;
      try {
        behind = recording_->Advance();
      } catch (const std::exception&) {
        recording_->FailForMemory();
      }
      due_ns = MonotonicNs() + (behind ? 0 : kRestNs);
    }
    if (task_ != nullptr) RunTask(*std::exchange(task_, nullptr));
    if (recording_ == nullptr) {
      task_changed_.Wait(mutex_);
    } else {
      task_changed_.WaitFor(mutex_, std::max(due_ns - MonotonicNs(), kYieldNs));
    }
  }
}

}  // namespace profctl::profile
