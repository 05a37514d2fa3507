#include "client/cli/capture_to_file.h"
#include "client/cli/commands.h"
#include "client/cli/output_path.h"
#include "client/cli/values.h"

namespace profctl::cli {
namespace {

struct SnapshotFlags {
  TargetFlags targets;
  std::optional<std::string> last;
  OutputFlags output;
  ResultFlags result;
};

ExitCode RunSnapshot(const SnapshotFlags& flags) {
  const absl::StatusOr<int64_t> ns = ParseDurationNs("--last", flags.last.value_or(kDefaultLast));
  if (!ns.ok()) return Fail(ns.status(), ExitCode::kUsage);
  return CaptureToFile(
      {.duration_ns = *ns, .mode = client::Mode::kSnapshot, .needs_past = flags.last.has_value()},
      flags.targets, flags.output, flags.result);
}

}  // namespace

Runner DefineSnapshot(FlagSet& set) {
  auto& flags = set.New<SnapshotFlags>();
  AddTargetFlags(set, flags.targets);
  set.Text("--last", flags.last, "TIME", "How far to look back (default 10s)");
  AddOutputFlags(set, flags.output);
  AddSummaryFlags(set, flags.result);
  return [&flags] { return RunSnapshot(flags); };
}

}  // namespace profctl::cli
