#include "agent/dump/signal_dump.h"

#include <semaphore.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <exception>
#include <filesystem>
#include <system_error>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agent/dump/dump_contents.h"
#include "agent/dump/old_dumps.h"
#include "agent/dump/signal_chain.h"
#include "agent/os/background_thread.h"
#include "agent/record/this_thread.h"
#include "base/status_macros.h"
#include "base/system_clock.h"

namespace profctl::agent {
namespace {

// How often to check the job's handlers. Every tenth check also rereads the worker's identity.
constexpr int64_t kPollNs = 100'000'000;
constexpr int kPollsPerRefresh = 10;
// A snapshot takes two seconds at most, unless it is stuck.
constexpr int64_t kStuckNs = 5'000'000'000;
constexpr int64_t kLongestWaitNs = 20'000'000'000;

absl::StatusOr<std::string> MakeFolder(const std::string& folder) {
  std::error_code error;
  const std::filesystem::path path = std::filesystem::absolute(folder, error);
  if (!error) std::filesystem::create_directories(path, error);
  if (!error && access(path.c_str(), W_OK | X_OK) != 0) error = {errno, std::generic_category()};
  if (!error) return path.string();
  return absl::FailedPreconditionError(
      absl::StrCat("cannot write dumps in ", folder, ": ", error.message(),
                   "; set PROFCTL_DUMP_DIR or dump_dir to a folder that can be written"));
}

}  // namespace

class SignalDump::Writer {
 public:
  Writer(const std::string& folder, const Clock& clock, const FlightRecorder* flight)
      : folder_(folder),
        clock_(clock),
        flight_(flight),
        file_(folder),
        bare_(folder, clock, flight) {
    sem_init(&wake_, 0, 0);
  }

  absl::Status Start() {
    if (Writer* none = nullptr; !armed.compare_exchange_strong(none, this)) {
      return absl::FailedPreconditionError(
          "another server in this process writes dumps already; close it first");
    }
    StartObservingSignals([](const CaughtSignal& caught) { armed.load()->Dump(caught); });
    absl::StatusOr<BackgroundThread> thread =
        StartBackgroundThread("profctl-dump", [this] { Run(); });
    if (!thread.ok()) {
      Disarm();
      return thread.status();
    }
    thread_ = *std::move(thread);
    return absl::OkStatus();
  }

  // Returns false if the thread will never end.
  bool Stop() {
    stopping_ = true;
    sem_post(&wake_);
    while (!stopped_ && !FaultWasContained()) SleepOneMillisecond();
    if (stopped_) thread_.Join();
    Disarm();
    return stopped_;
  }

 private:
  static void Disarm() {
    StopObservingSignals();
    armed = nullptr;
  }

  // Runs in the signal handler.
  void Dump(const CaughtSignal& caught) {
    if (!asked_ && caught.tid != tid_) {
      caught_ = caught;
      if (caught.context != nullptr) {
        // Copy the context, since the dump thread may read it after this handler has given up.
        std::memcpy(&context_, caught.context, offsetof(ucontext_t, uc_sigmask));
        caught_.context = &context_;
      }
      failed_ = false;
      asked_ = true;
      sem_post(&wake_);
      if (AwaitThread()) return;
    }
    // Skip the fallback if the dump thread is stuck in the file system, as this handler would be
    // too.
    if (file_.activity() % 2 == 0) bare_.Write(caught.number);
  }

  bool AwaitThread() const {
    const int64_t start_ns = MonotonicNs();
    int64_t active_ns = start_ns;
    uint64_t activity = file_.activity();
    while (asked_) {
      const int64_t now_ns = MonotonicNs();
      if (std::exchange(activity, file_.activity()) != file_.activity()) active_ns = now_ns;
      if (stopped_ || FaultWasContained() || now_ns - active_ns > kStuckNs ||
          now_ns - start_ns > kLongestWaitNs) {
        break;
      }
      SleepOneMillisecond();
    }
    return !asked_ && !failed_;
  }

  void Run() {
    tid_ = syscall(SYS_gettid);
    Try([this] { RemoveOldDumps(folder_); });
    for (int polls = 1; !stopping_; polls = (polls + 1) % kPollsPerRefresh) {
      const int64_t until_ns = WallNs() + kPollNs;
      const timespec until{until_ns / 1'000'000'000, until_ns % 1'000'000'000};
      sem_timedwait(&wake_, &until);
      if (asked_) {
        ContainFaultsOf(tid_);
        failed_ = !Try([this] { WriteSnapshot(clock_, flight_, caught_, file_); });
        file_.Discard();
        ContainFaultsOf(0);
        asked_ = false;
        continue;
      }
      int stuck = 0;
      Try([&stuck] { stuck = FindStuckSignal(); });
      if (stuck != 0) {
        Try([&] { WriteSnapshot(clock_, flight_, {.number = stuck}, file_); });
        file_.Discard();
        DieOf(stuck);
      }
      RetakeSignals();
      if (polls == 0) Try([this] { bare_.Refresh(); });
    }
    stopped_ = true;
  }

  template <typename Work>
  static bool Try(Work work) {
    try {
      work();
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  static inline constinit std::atomic<Writer*> armed = nullptr;

  const std::string folder_;
  const Clock& clock_;
  const FlightRecorder* const flight_;
  DumpFile file_;
  BareDump bare_;
  BackgroundThread thread_;
  std::atomic<uint32_t> tid_ = 0;
  sem_t wake_{};  // A signal handler may post to a semaphore.
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> stopped_ = false;
  std::atomic<bool> failed_ = false;
  // While this is set, `caught_` and `context_` belong to the dump thread.
  std::atomic<bool> asked_ = false;
  CaughtSignal caught_;
  ucontext_t context_{};
};

absl::StatusOr<std::unique_ptr<SignalDump>> SignalDump::Arm(const std::string& folder,
                                                            const Clock& clock,
                                                            const FlightRecorder* flight) {
  ASSIGN_OR_RETURN(const std::string path, MakeFolder(folder));
  auto writer = std::make_unique<Writer>(path, clock, flight);
  RETURN_IF_ERROR(writer->Start());
  ProvideSignalStack();
  return std::unique_ptr<SignalDump>(new SignalDump(std::move(writer)));
}

SignalDump::SignalDump(std::unique_ptr<Writer> writer) : writer_(std::move(writer)) {}

SignalDump::~SignalDump() {
  // A forked child does not have the thread.
  if (InForkedChild() || !writer_->Stop()) std::ignore = writer_.release();
}

}  // namespace profctl::agent
