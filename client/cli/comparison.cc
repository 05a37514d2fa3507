#include "client/cli/comparison.h"

#include <utility>

#include "analysis/regression/formats.h"
#include "base/output_file.h"
#include "base/status_macros.h"
#include "client/cli/output_path.h"

namespace profctl::cli {
namespace {

using analysis::GateResult;
using analysis::Outcome;

absl::Status CheckOutputs(std::span<const std::string> inputs, const ComparisonFlags& flags) {
  if (flags.markdown && flags.markdown == flags.junit) {
    return absl::InvalidArgumentError("--markdown and --junit name the same file");
  }
  for (const auto& [output, kind] :
       {std::pair(flags.markdown, kMarkdownKind), std::pair(flags.junit, kJunitKind)}) {
    if (!output) continue;
    if (flags.result.json && *output == "-") {
      return absl::InvalidArgumentError("standard output is taken by --json; name a file");
    }
    RETURN_IF_ERROR(CheckOutputPath(*output, kind, flags.force, inputs));
  }
  return absl::OkStatus();
}

// The last path is the new run's. A file that cannot be read gives a result too, so that no output
// of an earlier check is left to pass for this one's.
GateResult Evaluate(std::span<const std::string> paths, const analysis::Limits* limits,
                    const ResultFlags& flags) {
  std::vector<analysis::Run> runs;
  for (const std::string& path : paths) {
    absl::StatusOr<analysis::Run> run = analysis::ReadRun(path, flags.skip_steps, flags.step_span);
    if (!run.ok()) {
      return {.is_check = limits != nullptr,
              .run = {paths.back()},
              .checks = {{"input", Outcome::kUnmeasured, std::string(run.status().message())}}};
    }
    runs.push_back(*std::move(run));
  }
  const auto baselines = std::span(runs).first(runs.size() - 1);
  return limits != nullptr ? analysis::Check(baselines, runs.back(), *limits)
                           : analysis::Diff(baselines, runs.back());
}

ExitCode Conclude(const GateResult& gate, bool allow_partial) {
  for (const analysis::CheckResult& check : gate.checks) {
    if (check.outcome == Outcome::kInconclusive) {
      Warn(check.message);
    } else if (check.outcome != Outcome::kPassed) {
      Fail(absl::FailedPreconditionError(check.message), ExitCode::kFailed);
    }
  }
  switch (gate.outcome()) {
    case Outcome::kPassed:
      return ExitCode::kComplete;
    case Outcome::kInconclusive:
      return allow_partial ? ExitCode::kComplete : ExitCode::kPartial;
    case Outcome::kUnmeasured:
      return ExitCode::kFailed;
    case Outcome::kFailed:
      break;
  }
  return ExitCode::kRegression;
}

absl::Status WriteFile(const std::string& path, std::string_view text) {
  ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(path, OutputFile::Mode::kAllOrNothing));
  const absl::Status written = file.Write(text);
  return written.ok() ? file.Commit() : written;
}

}  // namespace

void AddComparisonFlags(FlagSet& set, ComparisonFlags& flags) {
  AddStepFlags(set, flags.result);
  set.Text("--markdown", flags.markdown, "FILE", "Also write the result as Markdown");
  AddForceFlag(set, flags.force);
  AddTopFlag(set, flags.result);
  AddResultFlags(set, flags.result);
}

ExitCode CompareRuns(std::span<const std::string> paths, const analysis::Limits* limits,
                     const ComparisonFlags& flags) {
  const ResultFlags& result = flags.result;
  if (const absl::Status usable = CheckOutputs(paths, flags); !usable.ok()) {
    return Fail(usable, ExitCode::kUsage);
  }
  const GateResult gate = Evaluate(paths, limits, result);
  ExitCode code = Conclude(gate, result.allow_partial);
  const auto write = [&code](const std::string& path, std::string_view text) {
    const absl::Status written = WriteFile(path, text);
    if (written.ok()) return;
    code = Fail(written, code == ExitCode::kRegression ? code : ExitCode::kFailed);
  };
  if (flags.markdown) write(*flags.markdown, analysis::GateMarkdown(gate, result.top));
  if (flags.junit) write(*flags.junit, analysis::GateJunit(gate, result.allow_partial));
  if (flags.markdown == "-" || flags.junit == "-") return code;
  return Print(result.json ? analysis::GateJson(gate) : analysis::GateText(gate, result.top), code);
}

}  // namespace profctl::cli
