// The flags that choose workers, and the ways of finding their hosts.

#ifndef PROFCTL_CLIENT_CLI_TARGET_FLAGS_H_
#define PROFCTL_CLIENT_CLI_TARGET_FLAGS_H_

#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/flag_set.h"
#include "client/transport/targets.h"

namespace profctl::cli {

struct TargetFlags {
  // The values of the flags that say where the hosts are, by their names.
  std::map<std::string, std::optional<std::string>> hosts;
  std::optional<std::string> name_space;
  std::optional<std::string> job;
  std::optional<std::string> ranks;
  std::optional<std::string> timeout;
  bool use_proxy = false;
};

void AddTargetFlags(FlagSet& set, TargetFlags& flags);

// Finds the hosts, and prints any warnings about them. InvalidArgument means bad usage.
absl::StatusOr<client::Targets> ReadTargets(const TargetFlags& flags);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_TARGET_FLAGS_H_
