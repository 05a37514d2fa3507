// Which workers to ask, and how to reach them.

#ifndef PROFCTL_CLIENT_TARGETS_H_
#define PROFCTL_CLIENT_TARGETS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/transport.h"
#include "rpc/address.h"

namespace profctl::client {

struct Targets {
  // One without a port means every worker on that host.
  std::vector<rpc::Address> addresses;
  // Leaves out the workers of other jobs.
  std::optional<std::string> job;
  ConnectOptions connect;
  // How long a worker may keep silent when an answer is due.
  int64_t timeout_ns = 3'000'000'000;
};

// Reads lists of addresses that are separated by commas or spaces. Repeats are dropped.
absl::StatusOr<std::vector<rpc::Address>> ParseAddressLists(std::span<const std::string> lists);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_TARGETS_H_
