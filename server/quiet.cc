// In libprofctl.so only, whose Abseil is its own: keeps gRPC's log out of the job's standard error.
// GRPC_VERBOSITY still brings it back.

#include "absl/log/globals.h"

namespace {

[[gnu::constructor]] void SilenceGrpc() { absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal); }

}  // namespace
