// The subcommands. Each takes its flags as they were typed, and checks them itself.

#ifndef PROFCTL_CLIENT_CLI_COMMANDS_H_
#define PROFCTL_CLIENT_CLI_COMMANDS_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "client/capture.h"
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
ExitCode RunStatus(const TargetFlags& flags, const ResultFlags& result);
ExitCode RunSummary(const std::string& path, const ResultFlags& result);
ExitCode RunExport(const std::string& path, const ExportFlags& flags, const ResultFlags& result);

// Returns the program's own exit code, or dies of the signal that killed it.
int RunProgram(RunFlags flags);

// Shared between them.

// A name for a new capture file, from the date and time.
std::string UnusedPath(const std::string& folder = "");

// Summarises a file that was just written, and says what to do with it next.
ExitCode SummarizeNewFile(const std::string& path, const ResultFlags& result);

// Reports a capture or a summary that has no result, with a JSON document where one was asked for.
ExitCode FailSummary(std::vector<trace::WorkerInfo> workers, const absl::Status& error,
                     const ResultFlags& result);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_COMMANDS_H_
