#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/discovery/host_file.h"
#include "client/transport/address_list.h"
#include "client/transport/targets.h"
#include "tests/fuzz/require.h"
#include "tests/fuzz/targets.h"

namespace profctl::fuzz {
namespace {

int Check(const absl::StatusOr<std::vector<rpc::Address>>& addresses) {
  if (!addresses.ok()) {
    const std::string_view message = addresses.status().message();
    Require(
        absl::IsInvalidArgument(addresses.status()) && !message.empty() && message.size() < 2000,
        "a refusal is bad usage, and says why in a few lines", message);
    return -1;
  }
  Require(addresses->size() <= client::kMaxAddresses, "a list is within its limit");
  std::set<std::string> seen;
  for (const rpc::Address& address : *addresses) {
    const std::string text = address.ToString();
    const absl::StatusOr<rpc::Address> again = rpc::ParseAddress(text);
    Require(again.ok() && *again == address, "an address reads back as it is printed", text);
    Require(seen.insert(text).second, "an address comes once", text);
  }
  return 0;
}

}  // namespace

int FuzzWorkerList(const uint8_t* data, size_t size) {
  const std::string lists[] = {{reinterpret_cast<const char*>(data), size}};
  return Check(client::ParseAddressLists(lists));
}

int FuzzHostFile(const uint8_t* data, size_t size) {
  return Check(client::ParseHostFile({reinterpret_cast<const char*>(data), size}));
}

}  // namespace profctl::fuzz
