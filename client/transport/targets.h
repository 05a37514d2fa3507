// Which workers to ask, and how to reach them.

#ifndef PROFCTL_CLIENT_TRANSPORT_TARGETS_H_
#define PROFCTL_CLIENT_TRANSPORT_TARGETS_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/transport/access.h"
#include "rpc/address.h"
#include "trace/model/capture_info.h"

namespace profctl::client {

struct Targets {
  // One without a port means every worker on that host.
  std::vector<rpc::Address> addresses;
  // Leaves out the workers of other jobs.
  std::optional<std::string> job;
  // Leaves out the workers of other ranks. In order and without overlaps, or empty for all.
  std::vector<trace::RankRange> ranks;
  ConnectOptions connect;
  // How long a worker may keep silent when an answer is due.
  int64_t timeout_ns = 3'000'000'000;
  // The scheduler's id of the job, which its workers may or may not go by. `job` overrides it.
  std::optional<std::string> job_hint;
  // The addresses stand for a whole job, even those with a port.
  bool whole_job = false;
  // If set, it is told what the search found that is no loss, and that the user should know.
  std::function<void(std::string_view)> note;
};

// The ranks whose absence is a loss: those chosen, or else all unless each worker was named by its
// port.
std::vector<trace::RankRange> WantedRanks(const Targets& targets);

// Reads lists of addresses and ranges (client/transport/address_list.h) that are separated by
// commas or spaces. Repeats are dropped.
absl::StatusOr<std::vector<rpc::Address>> ParseAddressLists(std::span<const std::string> lists);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_TRANSPORT_TARGETS_H_
