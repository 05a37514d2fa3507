#include "client/transport/targets.h"

#include <algorithm>
#include <utility>

#include "base/status_macros.h"
#include "client/transport/address_list.h"

namespace profctl::client {

std::vector<trace::RankRange> WantedRanks(const Targets& targets) {
  if (!targets.ranks.empty()) return targets.ranks;
  const auto is_bare = [](const rpc::Address& address) { return !address.port; };
  if (targets.whole_job || std::ranges::any_of(targets.addresses, is_bare)) return {{0, INT32_MAX}};
  return {};
}

absl::StatusOr<std::vector<rpc::Address>> ParseAddressLists(std::span<const std::string> lists) {
  AddressList all;
  for (const std::string& list : lists) {
    for (const std::string_view entry : SplitOutsideBrackets(list, ", \t\r\n")) {
      RETURN_IF_ERROR(all.Add(entry));
    }
  }
  std::vector<rpc::Address> addresses = std::move(all).Take();
  if (addresses.empty()) return absl::InvalidArgumentError("the list of workers is empty");
  return addresses;
}

}  // namespace profctl::client
