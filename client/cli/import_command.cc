#include "client/cli/import_command.h"

namespace profctl::cli {

ExitCode RunImport(const std::vector<std::string>& /*paths*/,
                   const std::optional<std::string>& /*output*/, const ResultFlags& /*result*/) {
  return Fail(absl::UnimplementedError("not written yet"), ExitCode::kFailed);
}

}  // namespace profctl::cli
