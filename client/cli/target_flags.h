// The flags that choose workers, and the ways of finding their hosts.

#ifndef PROFCTL_CLIENT_CLI_TARGET_FLAGS_H_
#define PROFCTL_CLIENT_CLI_TARGET_FLAGS_H_

#include <map>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "client/discovery/found.h"
#include "client/transport/targets.h"

namespace profctl::cli {

struct TargetFlags {
  // The value of each HostSource's flag that was given, by its name.
  std::map<std::string, std::string> hosts;
  std::optional<std::string> name_space;
  std::optional<std::string> job;
  std::optional<std::string> ranks;
  std::optional<std::string> timeout;
  bool use_proxy = false;
};

struct HostSource {
  const char* flag;
  const char* type;
  const char* help;
  // It speaks for a whole job, so every rank is wanted even where it gives ports.
  bool whole_job;
  absl::StatusOr<client::FoundHosts> (*find)(const std::string& value, const TargetFlags& flags);
};

// The first is --workers.
std::span<const HostSource> HostSources();

// Prints the source's warnings. InvalidArgument is bad usage, and any other error a failure.
absl::StatusOr<client::Targets> ReadTargets(const TargetFlags& flags);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_TARGET_FLAGS_H_
