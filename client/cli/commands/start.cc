#include "client/capture/capture.h"
#include "client/cli/commands.h"
#include "client/cli/source_flags.h"
#include "client/cli/target_flags.h"
#include "client/cli/values.h"
#include "client/cli/workers_report.h"

namespace profctl::cli {
namespace {

constexpr char kDefaultLimit[] = "10m";

struct StartFlags {
  TargetFlags targets;
  std::optional<std::string> duration;
  client::Sources sources;
  ResultFlags result;
};

ExitCode RunStart(const StartFlags& flags) {
  const absl::StatusOr<int64_t> ns =
      ParseDurationNs("--duration", flags.duration.value_or(kDefaultLimit));
  if (!ns.ok()) return Fail(ns.status(), ExitCode::kUsage);
  const absl::StatusOr<client::Targets> targets = ReadTargets(flags.targets);
  if (!targets.ok()) return FailWithoutWorkers(targets.status(), flags.result);
  const client::CaptureResult started =
      client::Capture({.targets = *targets,
                       .sources = flags.sources,
                       .duration_ns = *ns,
                       .mode = client::Mode::kStart},
                      /*interrupts=*/0, [](const auto& /*progress*/) {});
  if (!started.status.ok()) return FailWithoutWorkers(started.status, flags.result);
  WarnOfLosses(started.warnings);
  return ReportWorkers(*targets, started.workers, flags.result);
}

}  // namespace

Runner DefineStart(FlagSet& set) {
  auto& flags = set.New<StartFlags>();
  AddTargetFlags(set, flags.targets);
  set.Text("-d,--duration", flags.duration, "TIME",
           "The limit, after which they stop by themselves (default 10m)");
  AddSourceFlags(set, flags.sources);
  AddResultFlags(set, flags.result);
  return [&flags] { return RunStart(flags); };
}

}  // namespace profctl::cli
