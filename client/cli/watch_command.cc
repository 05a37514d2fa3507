#include "client/cli/watch_command.h"

namespace profctl::cli {

ExitCode RunWatch(const WatchFlags& /*flags*/, const ResultFlags& /*result*/) {
  return Fail(absl::UnimplementedError("not written yet"), ExitCode::kFailed);
}

}  // namespace profctl::cli
