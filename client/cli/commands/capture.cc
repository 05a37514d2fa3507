#include "client/cli/capture_to_file.h"
#include "client/cli/commands.h"
#include "client/cli/output_path.h"
#include "client/cli/source_flags.h"
#include "client/cli/values.h"

namespace profctl::cli {
namespace {

constexpr char kDefaultDuration[] = "5";
constexpr char kDefaultStepsDuration[] = "60";

struct CaptureFlags {
  TargetFlags targets;
  std::optional<std::string> duration;
  uint32_t num_steps = 0;
  uint32_t skip_steps = 0;
  OutputFlags output;
  std::optional<std::string> shared_dir;
  client::Sources sources;
  ResultFlags result;
};

ExitCode RunCapture(const CaptureFlags& flags) {
  const char* fallback = flags.num_steps > 0 ? kDefaultStepsDuration : kDefaultDuration;
  const absl::StatusOr<int64_t> ns =
      ParseDurationNs("--duration", flags.duration.value_or(fallback));
  if (!ns.ok()) return Fail(ns.status(), ExitCode::kUsage);
  if (flags.shared_dir == "") {
    return Fail(absl::InvalidArgumentError("--shared-dir: the path is empty"), ExitCode::kUsage);
  }
  if (flags.skip_steps > 0 && flags.num_steps == 0) {
    return Fail(absl::InvalidArgumentError("--skip-steps needs --num-steps, the number to keep"),
                ExitCode::kUsage);
  }
  return CaptureToFile({.sources = flags.sources,
                        .duration_ns = *ns,
                        .num_steps = flags.num_steps,
                        .skip_steps = flags.skip_steps,
                        .shared_dir = flags.shared_dir.value_or("")},
                       flags.targets, flags.output, flags.result);
}

}  // namespace

Runner DefineCapture(FlagSet& set) {
  auto& flags = set.New<CaptureFlags>();
  AddTargetFlags(set, flags.targets);
  set.Text("-d,--duration", flags.duration, "TIME",
           "5, 0.5, 500ms or 2m (default 5s; with --num-steps, the limit, 60s)");
  set.Count("--num-steps", flags.num_steps, kMaxSteps,
            "Keep the first N steps that are whole on every worker");
  set.Count("--skip-steps", flags.skip_steps, kMaxSteps, "With --num-steps, first let N steps pass",
            nullptr, /*min=*/0);
  AddOutputFlags(set, flags.output);
  set.Text("--shared-dir", flags.shared_dir, "DIR",
           "A folder that TensorFlow's own profiler servers see under the same path");
  AddSourceFlags(set, flags.sources);
  AddSummaryFlags(set, flags.result);
  return [&flags] { return RunCapture(flags); };
}

}  // namespace profctl::cli
