#include "client/cli/summary_report.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "analysis/summary/summary.h"
#include "analysis/summary/summary_json.h"
#include "analysis/summary/summary_text.h"
#include "base/shell_word.h"

namespace profctl::cli {

ExitCode FailSummary(std::vector<trace::WorkerInfo> workers, const absl::Status& error,
                     const ResultFlags& result) {
  const analysis::Summary summary =
      analysis::SummarizeFailure(std::move(workers), std::string(error.message()));
  WarnOfLosses(trace::ListLosses(summary.info));
  const ExitCode code = Fail(error, ExitCode::kFailed);
  return result.json ? Print(analysis::SummaryJson(summary, ""), code) : code;
}

ExitCode PrintSummary(const std::string& path, const ResultFlags& result) {
  absl::StatusOr<analysis::SummaryOptions> options =
      analysis::ParseSummaryOptions(result.group_by, result.sort);
  if (!options.ok()) return Fail(options.status(), ExitCode::kUsage);
  options->skip_steps = result.skip_steps;
  options->step_span = result.step_span;
  absl::StatusOr<trace::CaptureReader> reader = trace::CaptureReader::Open(path);
  const absl::StatusOr<analysis::Summary> summary =
      reader.ok() ? analysis::Summarize(*reader, *options) : reader.status();
  if (!summary.ok()) return FailSummary({}, summary.status(), result);
  return PrintSummary(*summary, path, result);
}

ExitCode PrintSummary(const analysis::Summary& summary, const std::string& path,
                      const ResultFlags& result) {
  const bool all_tables = result.tables || summary.options.group_by != analysis::GroupBy::kOp ||
                          summary.options.sort != analysis::SortBy::kSelf;
  return Print(result.json ? analysis::SummaryJson(summary, path)
                           : analysis::SummaryText(summary, result.top, all_tables),
               ReportLosses(summary.losses, result.allow_partial));
}

ExitCode SummarizeNewFile(const std::string& path, const ResultFlags& result) {
  const ExitCode code = PrintSummary(path, result);
  if (result.json || code == ExitCode::kFailed) return code;
  return Print(
      absl::StrCat("\nWrote ", ShellWord(path),
                   ". For a report to open in a browser:\n  profctl report ", ShellWord(path),
                   "\nFor a timeline to open at ui.perfetto.dev:\n  profctl export ",
                   ShellWord(path), " --format perfetto -o ",
                   ShellWord(absl::StrCat(absl::StripSuffix(path, ".pctl"), ".pftrace")), "\n"),
      code);
}

}  // namespace profctl::cli
