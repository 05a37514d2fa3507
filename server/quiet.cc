// Keeps protobuf's log, which a malformed request adds to, out of the job's standard error. This is
// linked only into libprofctl.so, which has its own copy of Abseil.

#include "absl/log/globals.h"

namespace {

[[gnu::constructor]] void SilenceLog() { absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal); }

}  // namespace
