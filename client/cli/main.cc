// The entry point of the profctl command.

#include <csignal>
#include <cstdlib>
#include <exception>

#include "absl/log/globals.h"
#include "client/cli/commands.h"

namespace {

void PrepareProcess() {
  // NOLINTBEGIN(concurrency-mt-unsafe): there is no other thread yet.
  // The system's resolver knows all of a cluster's name services, and gRPC's own only DNS.
  setenv("GRPC_DNS_RESOLVER", "native", /*replace=*/0);
  // Sockets are then polled by the thread that waits for them, which spares each message a
  // hand-over between threads. That shortens clock pings by a third.
  setenv("GRPC_EXPERIMENTS", "-event_engine_client", /*replace=*/0);
  // profctl explains failures itself, so gRPC's log is off unless the user asks for it.
  if (std::getenv("GRPC_VERBOSITY") == nullptr)
    absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  // NOLINTEND(concurrency-mt-unsafe)
  // A write past the limit on file size then fails, and is reported, like one to a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
}

}  // namespace

int main(int argc, char** argv) {
  namespace cli = profctl::cli;
  try {
    return static_cast<int>(cli::RunCommandLine(argc, argv, cli::kCommands, PrepareProcess));
  } catch (const std::exception& error) {
    return static_cast<int>(cli::Fail(absl::InternalError(error.what()), cli::ExitCode::kFailed));
  }
}
