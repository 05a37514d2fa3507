#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "analysis/regression/formats.h"
#include "analysis/regression/gate.h"
#include "base/output_file.h"
#include "base/status_macros.h"
#include "client/cli/commands.h"
#include "client/cli/output_path.h"
#include "client/cli/values.h"

namespace profctl::cli {
namespace {

using analysis::GateResult;
using analysis::Outcome;

// A bare 20 would be 20 s, which no op exceeds, so the check would never fail.
absl::StatusOr<double> ParseBudgetNs(std::string_view flag, std::string_view text) {
  ASSIGN_OR_RETURN(const int64_t ns, ParseDurationNs(flag, text, /*allow_zero=*/true));
  if (ns > 0 && !absl::ascii_isalpha(absl::StripAsciiWhitespace(text).back())) {
    return absl::InvalidArgumentError(
        absl::StrCat(flag, " '", text, "' needs a unit, as in 20ms or 1.5s"));
  }
  return static_cast<double>(ns);
}

absl::StatusOr<analysis::Limits> ReadLimits(const GateFlags& flags) {
  analysis::Limits limits;
  absl::Status status;
  const auto take = [&status](const absl::StatusOr<double>& value) {
    status.Update(value.status());
    return value.value_or(0);
  };
  if (flags.max_regression) {
    limits.max_regression = take(ParseShare("--max-regression", *flags.max_regression));
    if (flags.baselines.empty()) {
      return absl::InvalidArgumentError("--max-regression needs a --baseline to compare with");
    }
  }
  if (flags.max_step_p99) {
    limits.step_p99_ns = take(ParseBudgetNs("--max-step-p99", *flags.max_step_p99));
  }
  for (const std::string& budget : flags.max_ops) {
    const size_t equals = budget.rfind('=');
    if (equals == std::string::npos || equals == 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("--max-op '", budget, "' is not a name and a time, as forward=20ms"));
    }
    limits.op_ns.emplace_back(budget.substr(0, equals),
                              take(ParseBudgetNs("--max-op", budget.substr(equals + 1))));
  }
  if (flags.max_memory) limits.memory_bytes = take(ParseBytes("--max-memory", *flags.max_memory));
  if (const auto& cost = flags.max_straggler_cost; cost && cost->find('%') != std::string::npos) {
    limits.straggler_share = take(ParseShare("--max-straggler-cost", *cost));
  } else if (cost) {
    limits.straggler_ns = take(ParseBudgetNs("--max-straggler-cost", *cost));
  }
  RETURN_IF_ERROR(status);
  if (flags.baselines.empty() && !flags.max_step_p99 && flags.max_ops.empty() &&
      !flags.max_memory && !flags.max_straggler_cost) {
    return absl::InvalidArgumentError(
        "there is nothing to check; give a --baseline, or a budget such as --max-step-p99");
  }
  return limits;
}

absl::Status CheckOutputs(std::span<const std::string> inputs, const GateFlags& flags, bool json) {
  if (flags.markdown && flags.markdown == flags.junit) {
    return absl::InvalidArgumentError("--markdown and --junit name the same file");
  }
  for (const std::optional<std::string>& output : {flags.markdown, flags.junit}) {
    if (!output) continue;
    if (json && *output == "-") {
      return absl::InvalidArgumentError("standard output is taken by --json; name a file");
    }
    RETURN_IF_ERROR(CheckOutputPath(*output, inputs));
  }
  return absl::OkStatus();
}

// The last path is the new run's. A file that cannot be read gives a result too, so that no output
// of an earlier check is left to pass for this one's.
GateResult Evaluate(std::span<const std::string> paths, const analysis::Limits* limits) {
  std::vector<analysis::Run> runs;
  for (const std::string& path : paths) {
    absl::StatusOr<analysis::Run> run = analysis::ReadRun(path);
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

ExitCode RunGate(std::span<const std::string> paths, const analysis::Limits* limits,
                 const GateFlags& flags, const ResultFlags& result) {
  if (const absl::Status usable = CheckOutputs(paths, flags, result.json); !usable.ok()) {
    return Fail(usable, ExitCode::kUsage);
  }
  const GateResult gate = Evaluate(paths, limits);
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

}  // namespace

ExitCode RunDiff(const std::vector<std::string>& paths, const GateFlags& flags,
                 const ResultFlags& result) {
  if (paths.size() < 2) {
    return Fail(absl::InvalidArgumentError("it takes two files: profctl diff BASE NEW"),
                ExitCode::kUsage);
  }
  return RunGate(paths, nullptr, flags, result);
}

ExitCode RunCheck(const std::string& path, const GateFlags& flags, const ResultFlags& result) {
  const absl::StatusOr<analysis::Limits> limits = ReadLimits(flags);
  if (!limits.ok()) return Fail(limits.status(), ExitCode::kUsage);
  std::vector<std::string> paths = flags.baselines;
  paths.push_back(path);
  return RunGate(paths, &*limits, flags, result);
}

}  // namespace profctl::cli
