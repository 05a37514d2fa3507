#include "client/schedulers/kubernetes.h"

namespace profctl::client {

absl::StatusOr<FoundHosts> FindKubernetesHosts(std::string_view /*selector*/,
                                               const std::optional<std::string>& /*name_space*/) {
  return absl::UnimplementedError("");
}

}  // namespace profctl::client
