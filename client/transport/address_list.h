// Addresses with ranges, as Slurm and pdsh write them: `node[01-16,20]`, `rack[1-2]-gpu[0-7]:7471`
// or `host:[7470-7473]`. Not thread-safe.

#ifndef PROFCTL_CLIENT_TRANSPORT_ADDRESS_LIST_H_
#define PROFCTL_CLIENT_TRANSPORT_ADDRESS_LIST_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "rpc/address.h"

namespace profctl::client {

// The most addresses that the distinct entries of a list may expand to.
inline constexpr size_t kMaxAddresses = 65'536;

// Splits at each of `separators` that is outside brackets, and leaves out empty pieces.
std::vector<std::string_view> SplitOutsideBrackets(std::string_view text,
                                                   std::string_view separators);

// Keeps each address once, in the order in which they came.
class AddressList {
 public:
  // An entry that would pass the limit is refused before it is expanded.
  absl::Status Add(std::string_view entry);

  std::vector<rpc::Address> Take() && { return std::move(addresses_); }

 private:
  absl::Status AddOne(const std::string& text);

  std::vector<rpc::Address> addresses_;
  absl::flat_hash_set<std::string> entries_;
  absl::flat_hash_set<std::string> seen_;
  size_t expanded_ = 0;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_TRANSPORT_ADDRESS_LIST_H_
