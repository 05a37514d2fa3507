#include "client/cli/commands.h"
#include "client/cli/workers_report.h"
#include "client/discovery/status.h"

namespace profctl::cli {

Runner DefineStop(FlagSet& set) { return DefineWorkersCommand(set, client::StopCaptures); }

}  // namespace profctl::cli
