// The pods that a label selector chooses, through the user's own kubectl. As thread-safe as
// RunTool.

#ifndef PROFCTL_CLIENT_DISCOVERY_SCHEDULERS_KUBERNETES_H_
#define PROFCTL_CLIENT_DISCOVERY_SCHEDULERS_KUBERNETES_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/discovery/found.h"

namespace profctl::client {

// With no namespace, it is the one of kubectl's context. Pods that do not run are left out, with a
// warning.
absl::StatusOr<FoundHosts> FindKubernetesHosts(std::string_view selector,
                                               const std::optional<std::string>& name_space);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_SCHEDULERS_KUBERNETES_H_
