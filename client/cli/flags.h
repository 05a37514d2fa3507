// Reads the command line. This is the only part of the command that sees CLI11.

#ifndef PROFCTL_CLIENT_CLI_FLAGS_H_
#define PROFCTL_CLIENT_CLI_FLAGS_H_

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "client/cli/commands.h"

namespace profctl::cli {

// Each subcommand fills the fields that it has flags for.
struct Invocation {
  std::string command;
  std::string path;
  std::vector<std::string> paths;
  std::optional<std::string> page;
  ResultFlags result;
  CaptureFlags capture;
  ExportFlags convert;
  GateFlags gate;
  WatchFlags watch;
  RunFlags run;
};

// Gives an exit code where nothing is left to do: for bad usage, help, the version and completion.
std::variant<Invocation, ExitCode> ReadCommandLine(int argc, char** argv);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_FLAGS_H_
