#include "agent/profile/profile.h"

#include <unistd.h>

#include <exception>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agent/os/background_thread.h"
#include "agent/profile/config.h"
#include "agent/profile/default_file.h"
#include "agent/profile/growing_file.h"
#include "agent/profile/recording.h"
#include "base/status_macros.h"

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

}  // namespace

Profile* Profile::Make() { return new Profile(); }

Profile::Profile() : config_(DefaultConfig()) {}

Profile::~Profile() = default;

absl::Status Profile::Configure(const v1::ProfileConfig& config) {
  const MutexLock lock(mutex_);
  if (recording_ != nullptr && recording_->running()) {
    return absl::FailedPreconditionError(
        R"(the profile is running; call SetState("stop") or Dump before SetConfig)");
  }
  absl::StatusOr<std::string> path = Absolute(config.filename());
  absl::Status tried = path.status();
  if (tried.ok()) {
    // A trial of the default file itself would get in the way of the process that takes it.
    tried = GrowingFile::Try(config.filename() == kDefaultFilename ? PathWithPid(*path) : *path);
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
}

v1::ProfileConfig Profile::config() const {
  const MutexLock lock(mutex_);
  return config_;
}

absl::Status Profile::Run(agent::Recorder& recorder) {
  const MutexLock lock(mutex_);
  if (recording_ == nullptr) {
    RETURN_IF_ERROR(Open(recorder));
  }
  recording_->Run();
  return recording_->status();
}

absl::Status Profile::Open(agent::Recorder& recorder) {
  if (configured_by_ != 0 && configured_by_ != getpid()) {
    return absl::FailedPreconditionError(absl::StrCat(
        path_, " is the parent process's; call SetConfig with another filename after forking"));
  }
  ASSIGN_OR_RETURN(std::string path, Absolute(path_.empty() ? config_.filename() : path_));
  if (!has_thread_) {
    RETURN_IF_ERROR(
        agent::StartBackgroundThread("profctl-profile", [this] { KeepWriting(); }).status());
    has_thread_ = true;
  }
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
  opened_.SignalAll();
  return absl::OkStatus();
}

absl::Status Profile::Stop() {
  const MutexLock lock(mutex_);
  if (recording_ == nullptr) return absl::OkStatus();
  recording_->Stop();
  if (config_.continuous_dump()) recording_->Dump();
  return recording_->status();
}

absl::Status Profile::SetPaused(bool paused) {
  const MutexLock lock(mutex_);
  if (recording_ == nullptr) return absl::OkStatus();
  recording_->SetPaused(paused);
  return recording_->status();
}

absl::Status Profile::Finish() {
  recording_->Stop();
  recording_->Dump();
  losses_ = recording_->ListLosses();
  return std::exchange(recording_, nullptr)->status();
}

absl::StatusOr<std::vector<std::string>> Profile::Dump(bool finished) {
  const MutexLock lock(mutex_);
  if (recording_ == nullptr) {
    return absl::FailedPreconditionError(
        R"(there is no profile to dump, or it is finished; SetState("run") starts one)");
  }
  if (finished) {
    RETURN_IF_ERROR(Finish());
    return losses_;
  }
  recording_->Dump();
  if (!recording_->status().ok()) return recording_->status();
  return recording_->ListLosses();
}

absl::StatusOr<std::string> Profile::Dumps(const TotalsLayout& layout, bool reset) {
  const MutexLock lock(mutex_);
  if (!config_.aggregate_stats()) {
    return absl::FailedPreconditionError(
        "no totals are kept; call SetConfig with aggregate_stats true before running");
  }
  if (recording_ != nullptr) recording_->CatchUp();
  absl::StatusOr<std::string> text =
      totals_.Write(layout, recording_ != nullptr ? recording_->ListLosses() : losses_);
  if (text.ok() && reset) totals_ = {};
  return text;
}

void Profile::FailForMemory() {
  const MutexLock lock(mutex_);
  if (recording_ != nullptr) recording_->FailForMemory();
}

void Profile::KeepWriting() {
  const MutexLock lock(mutex_);
  for (;;) {
    while (recording_ == nullptr) opened_.Wait(mutex_);
    bool behind = false;
    try {
      behind = recording_->Advance();
    } catch (const std::exception&) {
      recording_->FailForMemory();
    }
    opened_.WaitFor(mutex_, behind ? kYieldNs : kRestNs);
  }
}

}  // namespace profctl::profile
