// The profctl command: which function each subcommand leads to.

#include <csignal>
#include <cstdlib>
#include <exception>
#include <string>
#include <variant>

#include "absl/log/globals.h"
#include "client/cli/flags.h"

namespace profctl::cli {
namespace {

void PrepareProcess() {
  // NOLINTBEGIN(concurrency-mt-unsafe): there is no other thread yet.
  // The system's resolver knows all of a cluster's name services, and gRPC's own only DNS.
  setenv("GRPC_DNS_RESOLVER", "native", /*replace=*/0);
  // Failures are told in our own words.
  if (std::getenv("GRPC_VERBOSITY") == nullptr)
    absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  // NOLINTEND(concurrency-mt-unsafe)
  // A write past the limit on file size then fails, and is reported, like one to a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
}

ExitCode Dispatch(const Invocation& flags) {
  const std::string& command = flags.command;
  const ResultFlags& result = flags.result;
  if (command == "capture") return RunCapture(flags.capture, result);
  if (command == "status") return RunStatus(flags.capture.targets, result);
  if (command == "summary") return RunSummary(flags.path, result);
  if (command == "export") return RunExport(flags.path, flags.convert, result);
  if (command == "report") return RunReport(flags.path, flags.page, result);
  if (command == "diff") return RunDiff(flags.paths, flags.gate, result);
  if (command == "check") return RunCheck(flags.path, flags.gate, result);
  if (command == "start") return RunStart(flags.capture, result);
  if (command == "stop") return RunStop(flags.capture.targets, result);
  if (command == "dump") return RunDump(flags.capture, result);
  if (command == "snapshot") return RunSnapshot(flags.capture, result);
  if (command == "watch") return RunWatch(flags.watch, result);
  if (command == "import") return RunImport(flags.paths, flags.capture.output, result);
  return Fail(absl::InternalError("nothing runs the subcommand " + command), ExitCode::kFailed);
}

int Run(int argc, char** argv) {
  const std::variant<Invocation, ExitCode> read = ReadCommandLine(argc, argv);
  if (const ExitCode* code = std::get_if<ExitCode>(&read)) return static_cast<int>(*code);
  const Invocation& flags = std::get<Invocation>(read);
  // Its command must inherit this process as it came.
  if (flags.command == "run") return RunProgram(flags.run);
  PrepareProcess();
  return static_cast<int>(Dispatch(flags));
}

}  // namespace
}  // namespace profctl::cli

int main(int argc, char** argv) {
  namespace cli = profctl::cli;
  try {
    return cli::Run(argc, argv);
  } catch (const std::exception& error) {
    return static_cast<int>(cli::Fail(absl::InternalError(error.what()), cli::ExitCode::kFailed));
  }
}
