#include "client/cli/workers_report.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "analysis/summary/summary_json.h"
#include "analysis/summary/summary_text.h"
#include "client/cli/target_flags.h"

namespace profctl::cli {

ExitCode FailWithoutWorkers(const absl::Status& error, const ResultFlags& result) {
  if (absl::IsInvalidArgument(error)) return Fail(error, ExitCode::kUsage);
  const ExitCode code = Fail(error, ExitCode::kFailed);
  return result.json ? Print(analysis::StatusJson({}, {std::string(error.message())}), code) : code;
}

ExitCode ReportWorkers(const client::Targets& targets,
                       const std::vector<trace::WorkerInfo>& workers, const ResultFlags& result) {
  // A worker that is being captured is no loss: it has answered, and has no message.
  std::vector<std::string> losses;
  for (const trace::WorkerInfo& worker : workers) {
    if (!worker.message.empty()) losses.push_back(worker.address + ": " + worker.message);
  }
  const size_t failed = losses.size();
  std::vector<std::string> stale;
  for (const trace::WorkerInfo& worker : workers) {
    if (!worker.reload_error.empty()) {
      stale.push_back(absl::StrCat(worker.address, ": still uses its earlier credentials, because ",
                                   worker.reload_error));
    }
    for (const auto& [name, reason] : worker.unavailable) {
      losses.push_back(absl::StrCat(worker.address, ": ", name, " is unavailable: ", reason));
    }
  }
  WarnOfLosses(stale);
  const trace::CaptureInfo info{.wanted_ranks = client::WantedRanks(targets), .workers = workers};
  if (std::string missing = trace::DescribeMissingRanks(info); !missing.empty()) {
    losses.push_back(std::move(missing));
  }
  const std::string others = targets.ranks.empty() ? trace::DescribeOtherRanks(info) : "";
  if (!others.empty()) Warn(others);
  ExitCode code = ReportLosses(losses, result.allow_partial);
  if (failed == workers.size()) code = ExitCode::kFailed;
  return Print(result.json ? analysis::StatusJson(workers, losses) : analysis::StatusText(workers),
               code);
}

Runner DefineWorkersCommand(FlagSet& set, AskWorkers* ask) {
  auto& flags = set.New<TargetFlags>();
  auto& result = set.New<ResultFlags>();
  AddTargetFlags(set, flags);
  AddResultFlags(set, result);
  return [&flags, &result, ask] {
    const absl::StatusOr<client::Targets> targets = ReadTargets(flags);
    const auto workers = targets.ok() ? ask(*targets) : targets.status();
    return workers.ok() ? ReportWorkers(*targets, *workers, result)
                        : FailWithoutWorkers(workers.status(), result);
  };
}

}  // namespace profctl::cli
