// The hosts that a list, a host file or a scheduler gives. A function that finds hosts fails with
// InvalidArgument for bad usage, and with another code for any other failure.

#ifndef PROFCTL_CLIENT_DISCOVERY_FOUND_H_
#define PROFCTL_CLIENT_DISCOVERY_FOUND_H_

#include <optional>
#include <string>
#include <vector>

#include "rpc/address.h"

namespace profctl::client {

struct FoundHosts {
  std::vector<rpc::Address> addresses;
  // The scheduler's id of the job, since the hosts may run other jobs too. --job overrides it.
  std::optional<std::string> job;
  std::vector<std::string> warnings;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_FOUND_H_
