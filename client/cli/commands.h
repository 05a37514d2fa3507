// The subcommands. Each takes its flags as they were typed, and checks them itself.

#ifndef PROFCTL_CLIENT_CLI_COMMANDS_H_
#define PROFCTL_CLIENT_CLI_COMMANDS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/capture/capture.h"
#include "client/cli/console.h"
#include "client/cli/target_flags.h"

namespace profctl::cli {

inline constexpr char kDefaultLast[] = "10";

struct ResultFlags {
  bool json = false;
  bool allow_partial = false;
  size_t top = 15;
  std::string group_by = "op";
  std::string sort = "self";
};

struct CaptureFlags {
  TargetFlags targets;
  client::Sources sources;
  std::optional<std::string> duration;
  uint32_t num_steps = 0;
  std::optional<std::string> output;
  std::optional<std::string> shared_dir;
};

struct ExportFlags {
  std::string format;
  std::string output;
  std::optional<std::string> ranks;
  std::optional<std::string> from;
  std::optional<std::string> to;
};

struct GateFlags {
  std::vector<std::string> baselines;
  std::optional<std::string> max_regression;
  std::optional<std::string> max_step_p99;
  std::vector<std::string> max_ops;
  std::optional<std::string> max_memory;
  std::optional<std::string> max_straggler_cost;
  std::optional<std::string> markdown;
  std::optional<std::string> junit;
};

struct WatchFlags {
  TargetFlags targets;
  std::optional<std::string> on_slow_step;
  std::optional<std::string> on_stall;
  uint32_t max_snapshots = 3;
  std::optional<std::string> last;
  std::optional<std::string> output;  // A folder.
  std::optional<std::string> interval;
  std::optional<std::string> duration;
};

struct RunFlags {
  std::vector<std::string> words;
  std::vector<std::string> patterns;
  std::optional<std::string> output;
  client::Sources sources;
  bool sources_given = false;
};

ExitCode RunCapture(const CaptureFlags& flags, const ResultFlags& result);
// Uses `targets`, `output`, and `duration` for how far to look back.
ExitCode RunSnapshot(const CaptureFlags& flags, const ResultFlags& result);
// Uses `targets`, `sources`, and `duration` as the time limit.
ExitCode RunStart(const CaptureFlags& flags, const ResultFlags& result);
// Uses `targets` and `output`.
ExitCode RunDump(const CaptureFlags& flags, const ResultFlags& result);
ExitCode RunStatus(const TargetFlags& flags, const ResultFlags& result);
ExitCode RunStop(const TargetFlags& flags, const ResultFlags& result);
ExitCode RunWatch(const WatchFlags& flags, const ResultFlags& result);

ExitCode RunSummary(const std::string& path, const ResultFlags& result);
ExitCode RunExport(const std::string& path, const ExportFlags& flags, const ResultFlags& result);
// Without `output`, the page goes beside the capture, with the extension .html.
ExitCode RunReport(const std::string& path, const std::optional<std::string>& output,
                   const ResultFlags& result);
ExitCode RunImport(const std::vector<std::string>& paths, const std::optional<std::string>& output,
                   const ResultFlags& result);
// `paths` are the baselines and then the new run. Uses `markdown` alone.
ExitCode RunDiff(const std::vector<std::string>& paths, const GateFlags& flags,
                 const ResultFlags& result);
ExitCode RunCheck(const std::string& path, const GateFlags& flags, const ResultFlags& result);

// Returns the program's own exit code, or dies of the signal that killed it.
int RunProgram(RunFlags flags);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_COMMANDS_H_
