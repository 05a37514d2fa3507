// What a way of finding hosts gives. InvalidArgument in its place is bad usage, and any other error
// a failure.

#ifndef PROFCTL_CLIENT_DISCOVERY_FOUND_H_
#define PROFCTL_CLIENT_DISCOVERY_FOUND_H_

#include <optional>
#include <string>
#include <vector>

#include "rpc/address.h"

namespace profctl::client {

struct FoundHosts {
  std::vector<rpc::Address> addresses;
  // The job that they were asked for, where the hosts may run others too. --job overrides it.
  std::optional<std::string> job;
  std::vector<std::string> warnings;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_FOUND_H_
