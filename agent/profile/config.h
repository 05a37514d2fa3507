// Turns string keys and values into a checked v1::ProfileConfig, and back.

#ifndef PROFCTL_AGENT_PROFILE_CONFIG_H_
#define PROFCTL_AGENT_PROFILE_CONFIG_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "profctl/v1/profile_config.pb.h"

namespace profctl::profile {

using Settings = std::vector<std::pair<std::string, std::string>>;

// These two give a config with every field set. An error names the key.
v1::ProfileConfig DefaultConfig();
absl::StatusOr<v1::ProfileConfig> ReadConfig(const Settings& settings);

// Lists every key, such that ReadConfig gives the same config again.
Settings ListSettings(const v1::ProfileConfig& config);

// The mask of categories that it records.
uint32_t CategoriesOf(const v1::ProfileConfig& config);

}  // namespace profctl::profile

#endif  // PROFCTL_AGENT_PROFILE_CONFIG_H_
