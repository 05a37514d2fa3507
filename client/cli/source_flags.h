// The flags that say what to record.

#ifndef PROFCTL_CLIENT_CLI_SOURCE_FLAGS_H_
#define PROFCTL_CLIENT_CLI_SOURCE_FLAGS_H_

#include "client/capture/capture_options.h"
#include "client/cli/flag_set.h"

namespace profctl::cli {

// The heading of these flags in the help.
inline constexpr char kSourcesGroup[] = "What to record";

void AddSourceFlags(FlagSet& set, client::Sources& sources);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_SOURCE_FLAGS_H_
