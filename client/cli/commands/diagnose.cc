#include "client/steps/diagnose.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/shell_word.h"
#include "base/status_macros.h"
#include "client/cli/capture_to_file.h"
#include "client/cli/commands.h"
#include "client/cli/interrupts.h"
#include "client/cli/summary_report.h"
#include "client/steps/detail.h"

namespace profctl::cli {
namespace {

constexpr uint32_t kMaxDiagnosedSteps = 1000;

struct DiagnoseFlags {
  TargetFlags targets;
  uint32_t num_steps = client::kDefaultSummarySteps;
  bool detail = false;
  OutputFlags output;
  ResultFlags result;
};

std::string DetailPath(const OutputFlags& output) {
  return output.path ? absl::StrCat(absl::StripSuffix(*output.path, ".pctl"), ".detail.pctl")
                     : UnusedPath();
}

absl::StatusOr<client::DiagnoseOptions> ReadDiagnoseOptions(const DiagnoseFlags& flags) {
  const OutputFlags& output = flags.output;
  if (output.path) RETURN_IF_ERROR(CheckOutputPath(*output.path, kCaptureKind, output.force));
  if (flags.detail)
    RETURN_IF_ERROR(CheckOutputPath(DetailPath(output), kCaptureKind, output.force));
  client::DiagnoseOptions options{.steps = flags.num_steps, .path = output.path};
  ASSIGN_OR_RETURN(options.summary,
                   analysis::ParseSummaryOptions(flags.result.group_by, flags.result.sort));
  ASSIGN_OR_RETURN(options.targets, ReadTargets(flags.targets));
  return options;
}

client::Diagnosis DiagnoseWithProgress(const client::DiagnoseOptions& options) {
  const InterruptsCounted counted;
  const ProgressLine line;
  line.Show("Fetching step summaries");
  return client::Diagnose(options, InterruptsCounted::count());
}

// The diagnosis stands if this fails.
void TakeDetail(const client::Targets& targets, const OutputFlags& output,
                client::Diagnosis& diagnosis) {
  client::CaptureOptions capture = client::PlanDetail(diagnosis, targets);
  capture.path = DetailPath(output);
  const client::CaptureResult captured = CaptureWithProgress(capture);
  const absl::Status added =
      captured.status.ok() ? client::AddDetail(capture.path, diagnosis.summary) : captured.status;
  if (added.ok()) return;
  const auto failed = std::ranges::find_if(captured.workers,
                                           [](const auto& each) { return !each.message.empty(); });
  diagnosis.summary.losses.push_back(
      absl::StrCat("there is no detail: ",
                   failed != captured.workers.end() ? failed->message : added.message()));
}

std::string NextSteps(const DiagnoseFlags& flags, const analysis::Summary& summary) {
  std::string text;
  if (flags.output.path) absl::StrAppend(&text, "Wrote ", ShellWord(*flags.output.path), ".\n");
  if (!summary.detail_path.empty()) {
    absl::StrAppend(&text, "For a report of the detail to open in a browser:\n  profctl report ",
                    ShellWord(summary.detail_path), "\n");
  } else if (!flags.detail && !summary.verdict.findings.empty()) {
    text += "For the span and the line, add --detail.\n";
  }
  return text.empty() ? text : "\n" + text;
}

ExitCode RunDiagnose(const DiagnoseFlags& flags) {
  const absl::StatusOr<client::DiagnoseOptions> options = ReadDiagnoseOptions(flags);
  client::Diagnosis diagnosis =
      options.ok() ? DiagnoseWithProgress(*options) : client::Diagnosis{options.status()};
  if (absl::IsInvalidArgument(diagnosis.status)) return Fail(diagnosis.status, ExitCode::kUsage);
  if (!diagnosis.status.ok()) {
    return FailSummary(std::move(diagnosis.summary.info.workers), diagnosis.status, flags.result);
  }
  if (flags.detail) TakeDetail(options->targets, flags.output, diagnosis);
  const ExitCode code =
      PrintSummary(diagnosis.summary, flags.output.path.value_or(""), flags.result);
  if (flags.result.json || code == ExitCode::kFailed) return code;
  return Print(NextSteps(flags, diagnosis.summary), code);
}

}  // namespace

Runner DefineDiagnose(FlagSet& set) {
  auto& flags = set.New<DiagnoseFlags>();
  AddTargetFlags(set, flags.targets);
  set.Count("--num-steps", flags.num_steps, kMaxDiagnosedSteps,
            "How many steps to look back (default 100)");
  set.Switch("--detail", flags.detail,
             "Then capture the suspects and a few peers, for the span and the line");
  set.Text("-o,--output", flags.output.path, "FILE",
           "Save the summaries, for report, diff and check");
  AddForceFlag(set, flags.output.force);
  AddSummaryFlags(set, flags.result);
  return [&flags] { return RunDiagnose(flags); };
}

}  // namespace profctl::cli
