#include "client/targets.h"

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace profctl::client {

std::vector<trace::RankRange> WantedRanks(const Targets& targets) { return targets.ranks; }

absl::StatusOr<std::vector<rpc::Address>> ParseAddressLists(std::span<const std::string> lists) {
  std::vector<rpc::Address> addresses;
  absl::flat_hash_set<std::string> seen;
  for (const std::string& list : lists) {
    for (const std::string_view text :
         absl::StrSplit(list, absl::ByAnyChar(", \t\r\n"), absl::SkipEmpty())) {
      absl::StatusOr<rpc::Address> address = rpc::ParseAddress(text);
      if (!address.ok()) return address.status();
      if (address->port == 0) {
        return absl::InvalidArgumentError(
            absl::StrCat("bad address '", text, "': no worker listens on port 0"));
      }
      if (seen.insert(address->ToString()).second) addresses.push_back(*std::move(address));
    }
  }
  if (addresses.empty()) return absl::InvalidArgumentError("the list of workers is empty");
  return addresses;
}

}  // namespace profctl::client
