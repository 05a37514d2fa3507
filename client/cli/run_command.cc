#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "client/cli/child_process.h"
#include "client/cli/commands.h"
#include "client/cli/preloading.h"
#include "client/cli/run_folder.h"
#include "client/cli/values.h"
#include "preload/handover.h"
#include "trace/capture_reader.h"

namespace profctl::cli {
namespace {

// As in a shell.
constexpr int kCannotRun = 126;
constexpr int kNoSuchCommand = 127;

constexpr int64_t kLookForErrorsNs = 200'000'000;

int FailWith(const absl::Status& error, ExitCode code) {
  return static_cast<int>(Fail(error, code));
}

absl::Status CheckFlags(const RunFlags& flags) {
  if (flags.words.empty()) {
    return absl::InvalidArgumentError("there is nothing to run; use `profctl run -- COMMAND`");
  }
  for (const std::string& pattern : flags.patterns) {
    if (pattern.empty()) return absl::InvalidArgumentError("--match is empty");
  }
  return absl::OkStatus();
}

// The profiles go beside the file that they become, where there is room for them.
absl::StatusOr<RunFolder> MakeFolder(const RunFlags& flags) {
  if (!flags.output) {
    std::error_code error;
    const std::filesystem::path temporary = std::filesystem::temp_directory_path(error);
    return RunFolder::Create((error ? "/tmp" : temporary.string()) + "/profctl-run-");
  }
  absl::StatusOr<trace::CaptureWriter> trial = trace::CaptureWriter::Create(*flags.output);
  if (!trial.ok()) return trial.status();
  trial->Discard();
  absl::StatusOr<RunFolder> folder = RunFolder::Create(*flags.output + ".parts-");
  if (!folder.ok()) return folder;
  client::Sources sources = flags.sources;
  // A program that was not written for profctl has nothing else to show.
  if (!flags.sources_given) sources.sample = sources.extended = true;
  if (absl::Status asked = folder->AskForProfiles(sources); !asked.ok()) {
    folder->Remove();
    return asked;
  }
  return folder;
}

// Removes the folder, unless it holds profiles that are nowhere else.
absl::Status WriteCapture(const RunFolder& folder, const std::string& path) {
  // A write past the limit on file size then fails, and is reported.
  std::signal(SIGXFSZ, SIG_IGN);
  absl::StatusOr<trace::CaptureWriter> writer = trace::CaptureWriter::Create(path);
  const absl::Status merged =
      writer.ok() ? folder.Merge(*writer) : absl::DataLossError(writer.status().message());
  if (writer.ok() && !merged.ok()) writer->Discard();
  if (absl::IsDataLoss(merged)) {
    return absl::DataLossError(
        absl::StrCat(merged.message(), "; each process's profile is in ", folder.path()));
  }
  folder.Remove();
  if (!merged.ok()) {
    return absl::NotFoundError(absl::StrCat(path, " was not written: ", merged.message()));
  }
  const absl::StatusOr<trace::CaptureReader> reader = trace::CaptureReader::Open(path);
  if (!reader.ok()) return reader.status();
  for (const std::string& loss : trace::ListLosses(reader->info())) Warn(loss);
  // Standard output is the command's.
  std::fputs(absl::StrCat("profctl: wrote ", ShellWord(path), ". To see it: profctl summary ",
                          ShellWord(path), "\n")
                 .c_str(),
             stderr);
  return absl::OkStatus();
}

}  // namespace

int RunProgram(RunFlags flags) {
  if (absl::Status checked = CheckFlags(flags); !checked.ok()) {
    return FailWith(checked, ExitCode::kUsage);
  }
  if (flags.sources_given && !flags.output) {
    flags.output =
        absl::StrCat(absl::FormatTime("profctl-%Y%m%d-%H%M%S-", absl::Now(), absl::LocalTimeZone()),
                     getpid(), ".pctl");
  }
  absl::StatusOr<Preloading> plan = PlanPreloading(flags.words, flags.patterns);
  if (!plan.ok()) return FailWith(plan.status(), ExitCode::kFailed);
  absl::StatusOr<RunFolder> folder = MakeFolder(flags);
  if (!folder.ok()) {
    return FailWith(folder.status(), absl::IsInvalidArgument(folder.status()) ? ExitCode::kUsage
                                                                              : ExitCode::kFailed);
  }
  plan->variables[preload::kFolderVariable] = folder->path();
  if (!plan->obstacle.empty()) Warn(plan->obstacle);
  if (flags.sources.gpu) Warn("--gpu is unavailable: the agent has no source of GPU events");

  const absl::StatusOr<ChildProcess> child = ChildProcess::Start(flags.words, plan->variables);
  if (!child.ok()) {
    folder->Remove();
    Fail(child.status(), ExitCode::kFailed);
    return absl::IsNotFound(child.status()) ? kNoSuchCommand : kCannotRun;
  }
  std::optional<int> status;
  while (!status) {
    status = child->Wait(kLookForErrorsNs);
    for (const std::string& error : folder->TakeNewErrors()) Warn(error);
  }

  if (!folder->HasHadWorker()) Warn(absl::StrCat("nothing was profiled: ", plan->advice));
  if (!flags.output) {
    folder->Remove();
  } else if (absl::Status written = WriteCapture(*folder, *flags.output); !written.ok()) {
    const int code = FailWith(written, ExitCode::kFailed);
    if (*status == 0) return code;
  }
  return EndLike(*status);
}

}  // namespace profctl::cli
