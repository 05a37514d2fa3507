// Prints the list of workers with which status, start and stop end.

#ifndef PROFCTL_CLIENT_CLI_WORKERS_REPORT_H_
#define PROFCTL_CLIENT_CLI_WORKERS_REPORT_H_

#include <vector>

#include "client/cli/flag_set.h"
#include "client/cli/result_flags.h"
#include "client/transport/targets.h"

namespace profctl::cli {

// Reports an error that left no workers to list. InvalidArgument means bad usage.
ExitCode FailWithoutWorkers(const absl::Status& error, const ResultFlags& result);

// Lists workers, and exits by how many of those that were wanted did what was asked.
ExitCode ReportWorkers(const client::Targets& targets,
                       const std::vector<trace::WorkerInfo>& workers, const ResultFlags& result);

using AskWorkers = absl::StatusOr<std::vector<trace::WorkerInfo>>(const client::Targets&);

// Defines a subcommand that makes one call to each worker, and lists them.
Runner DefineWorkersCommand(FlagSet& set, AskWorkers* ask);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_WORKERS_REPORT_H_
