#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/shell_word.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "client/cli/commands.h"
#include "client/cli/output_path.h"
#include "client/cli/source_flags.h"
#include "client/run/child_process.h"
#include "client/run/forked_children.h"
#include "client/run/preloading.h"
#include "client/run/run_folder.h"
#include "preload/handover.h"
#include "trace/file/capture_reader.h"

namespace profctl::cli {
namespace {

constexpr int64_t kErrorPollNs = 200'000'000;

// Forked children that use less than either of these are not reported.
constexpr int64_t kNotableCpuNs = 100'000'000;
constexpr int64_t kNotablePercent = 10;

struct RunFlags {
  std::vector<std::string> words;
  std::vector<std::string> patterns;
  OutputFlags output;
  client::Sources sources;
  bool sources_given = false;
};

absl::Status ValidateRunFlags(const RunFlags& flags) {
  if (flags.words.empty()) {
    return absl::InvalidArgumentError("there is nothing to run; use `profctl run -- COMMAND`");
  }
  for (const std::string& pattern : flags.patterns) {
    if (pattern.empty()) return absl::InvalidArgumentError("--match is empty");
  }
  if (!flags.output.path) return absl::OkStatus();
  return CheckOutputPath(*flags.output.path, kCaptureKind, flags.output.force);
}

// The profiles go beside the file that they become, where there is room for them.
absl::StatusOr<RunFolder> MakeFolder(const RunFlags& flags) {
  if (!flags.output.path) {
    std::error_code error;
    const std::filesystem::path temporary = std::filesystem::temp_directory_path(error);
    return RunFolder::Create((error ? "/tmp" : temporary.string()) + "/profctl-run-");
  }
  ASSIGN_OR_RETURN(trace::CaptureWriter trial, trace::CaptureWriter::Create(*flags.output.path));
  trial.Discard();
  absl::StatusOr<RunFolder> folder = RunFolder::Create(*flags.output.path + ".parts-");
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

// Call this after the command has ended, when its CPU time is known.
void ReportForkedChildren(const ForkedChildren::CpuTime& forked) {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  const int64_t waited_for_ns = absl::ToInt64Nanoseconds(absl::DurationFromTimeval(usage.ru_utime) +
                                                         absl::DurationFromTimeval(usage.ru_stime));
  const int64_t whole_ns = std::max(waited_for_ns, forked.data_loaders_ns + forked.others_ns);
  const auto is_notable = [whole_ns](int64_t ns) {
    return ns >= kNotableCpuNs && ns * 100 >= whole_ns * kNotablePercent;
  };
  const auto describe = [whole_ns](int64_t ns) {
    return absl::StrCat(" used at least ", FormatDuration(ns), " of the run's ",
                        FormatDuration(whole_ns), " of CPU time, and are not in the file");
  };
  if (is_notable(forked.others_ns)) {
    Warn(absl::StrCat("children that a worker forked", describe(forked.others_ns),
                      "; start them with exec (in Python, the spawn method), or keep their parent "
                      "from being a worker with --match and have each child load profctl"));
  }
  if (is_notable(forked.data_loaders_ns)) {
    const std::string note = describe(forked.data_loaders_ns);
    std::fputs(absl::StrCat("profctl: note: DataLoader workers", note, "\n").c_str(), stderr);
  }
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
  ASSIGN_OR_RETURN(const trace::CaptureReader reader, trace::CaptureReader::Open(path));
  for (const std::string& loss : trace::ListLosses(reader.info())) Warn(loss);
  // Standard output is the command's.
  std::fputs(absl::StrCat("profctl: wrote ", ShellWord(path), ". To see it: profctl summary ",
                          ShellWord(path), "\n")
                 .c_str(),
             stderr);
  return absl::OkStatus();
}

// Returns the program's own exit code, or dies of the signal that killed it.
ExitCode RunProgram(RunFlags flags) {
  if (absl::Status checked = ValidateRunFlags(flags); !checked.ok()) {
    return Fail(checked, ExitCode::kUsage);
  }
  if (flags.sources_given && !flags.output.path) flags.output.path = UnusedPath();
  absl::StatusOr<Preloading> plan = PlanPreloading(flags.words, flags.patterns);
  if (!plan.ok()) return Fail(plan.status(), ExitCode::kFailed);
  absl::StatusOr<RunFolder> folder = MakeFolder(flags);
  if (!folder.ok()) {
    return Fail(folder.status(),
                absl::IsInvalidArgument(folder.status()) ? ExitCode::kUsage : ExitCode::kFailed);
  }
  plan->variables[preload::kFolderVariable] = folder->path();
  if (!plan->obstacle.empty()) Warn(plan->obstacle);

  const absl::StatusOr<ChildProcess> child = ChildProcess::Start(flags.words, plan->variables);
  if (!child.ok()) {
    folder->Remove();
    return Fail(child.status(),
                absl::IsNotFound(child.status()) ? ExitCode::kNoSuchCommand : ExitCode::kCannotRun);
  }
  ForkedChildren forked(folder->path());
  std::optional<int> status;
  for (int64_t wait_ns = kErrorPollNs; !status;) {
    status = child->Wait(wait_ns);
    wait_ns = std::min(kErrorPollNs, forked.Poll());
    if (!status) folder->CutOffLargeProfiles();
    for (const std::string& error : folder->TakeNewErrors()) Warn(error);
  }

  if (!folder->HasHadWorker()) {
    Warn(absl::StrCat("nothing was profiled: ",
                      folder->HasWaitedForTraining() ? plan->python_advice : plan->advice));
  }
  ReportForkedChildren(forked.cpu_time());
  if (!flags.output.path) {
    folder->Remove();
  } else if (absl::Status written = WriteCapture(*folder, *flags.output.path); !written.ok()) {
    const ExitCode code = Fail(written, ExitCode::kFailed);
    if (*status == 0) return code;
  }
  return static_cast<ExitCode>(EndLike(*status));
}

}  // namespace

Runner DefineRun(FlagSet& set) {
  auto& flags = set.New<RunFlags>();
  set.Usage("profctl run [OPTIONS] -- COMMAND...");
  set.Footer("It exits as COMMAND does, or with 126 or 127 if that cannot be run.");
  set.Program(flags.words);
  set.Text("-o,--output", flags.output.path, "FILE",
           "Capture the whole run into this file (by default with --sample and --extended)");
  AddForceFlag(set, flags.output.force);
  set.Repeated("--match", flags.patterns, "PATTERN",
               "Make workers of the programs with such a name, as 'python*' (default COMMAND)");
  AddSourceFlags(set, flags.sources);
  return [&] {
    flags.sources_given = set.AnyGiven(kSourcesGroup);
    return RunProgram(flags);
  };
}

}  // namespace profctl::cli
