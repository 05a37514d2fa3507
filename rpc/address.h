// Addresses as people type them: `host`, `host:7470`, `10.0.0.1`, `::1`, `[::1]` or `[::1]:7470`.

#ifndef PROFCTL_RPC_ADDRESS_H_
#define PROFCTL_RPC_ADDRESS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace profctl::rpc {

// The agents on one host take the first free port in this range.
inline constexpr uint16_t kFirstPort = 7470;
inline constexpr uint16_t kLastPort = 7981;

struct Address {
  std::string host;  // Without brackets.
  std::optional<uint16_t> port;
  // A client sets these two once it has resolved a name. Where the name has several addresses,
  // `host` is the one in `ip`.
  std::string ip;
  std::string name;

  std::string ToString() const;
  bool operator==(const Address&) const = default;
};

// Ignores surrounding spaces. The error quotes the text and says what is wrong with it.
absl::StatusOr<Address> ParseAddress(std::string_view text);

}  // namespace profctl::rpc

#endif  // PROFCTL_RPC_ADDRESS_H_
