// Keeps gRPC's log out of the job's standard error; GRPC_VERBOSITY still brings it back. This is
// linked only into libprofctl.so, which has its own copy of Abseil.

#include "absl/log/globals.h"

namespace {

[[gnu::constructor]] void SilenceGrpc() { absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal); }

}  // namespace
