#include <utility>

#include "absl/strings/str_cat.h"
#include "analysis/summary_json.h"
#include "analysis/summary_text.h"
#include "client/cli/commands.h"
#include "client/cli/values.h"
#include "client/cli/workers_report.h"
#include "client/status.h"

namespace profctl::cli {

absl::StatusOr<client::Targets> ReadTargets(const TargetFlags& flags) {
  absl::StatusOr<std::vector<rpc::Address>> addresses = client::ParseAddressLists(flags.workers);
  if (!addresses.ok()) return addresses.status();
  absl::StatusOr<client::ConnectOptions> connect = client::ReadConnectOptions(flags.use_proxy);
  if (!connect.ok()) return connect.status();
  client::Targets targets{
      .addresses = *std::move(addresses), .job = flags.job, .connect = *std::move(connect)};
  if (flags.timeout) {
    const absl::StatusOr<int64_t> timeout_ns = ParseDurationNs("--timeout", *flags.timeout);
    if (!timeout_ns.ok()) return timeout_ns.status();
    targets.timeout_ns = *timeout_ns;
  }
  return targets;
}

ExitCode RunStatus(const TargetFlags& flags, const ResultFlags& result) {
  const absl::StatusOr<client::Targets> targets = ReadTargets(flags);
  if (!targets.ok()) return Fail(targets.status(), ExitCode::kUsage);
  const absl::StatusOr<std::vector<trace::WorkerInfo>> workers = client::AskStatus(*targets);
  if (!workers.ok()) return Fail(workers.status(), ExitCode::kUsage);
  return ReportWorkers(*workers, result);
}

ExitCode ReportWorkers(const std::vector<trace::WorkerInfo>& workers, const ResultFlags& result) {
  // One that is being captured has answered, and has no message.
  std::vector<std::string> losses;
  for (const trace::WorkerInfo& worker : workers) {
    if (!worker.message.empty()) losses.push_back(worker.address + ": " + worker.message);
  }
  const size_t failed = losses.size();
  for (const trace::WorkerInfo& worker : workers) {
    for (const auto& [name, reason] : worker.unavailable) {
      losses.push_back(absl::StrCat(worker.address, ": ", name, " is unavailable: ", reason));
    }
  }
  if (const std::string absent = trace::DescribeOtherRanks({.workers = workers}); !absent.empty())
    Warn(absent);
  ExitCode code = ReportLosses(losses, result.allow_partial);
  if (failed == workers.size()) code = ExitCode::kFailed;
  return Print(
      result.json ? analysis::StatusJson(workers, losses.empty()) : analysis::StatusText(workers),
      code);
}

}  // namespace profctl::cli
