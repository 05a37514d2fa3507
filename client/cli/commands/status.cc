#include "client/discovery/status.h"
#include "client/cli/commands.h"
#include "client/cli/workers_report.h"

namespace profctl::cli {

Runner DefineStatus(FlagSet& set) { return DefineWorkersCommand(set, client::AskStatus); }

}  // namespace profctl::cli
