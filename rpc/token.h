// The shared secret between agents and their clients. No error here ever quotes it.

#ifndef PROFCTL_RPC_TOKEN_H_
#define PROFCTL_RPC_TOKEN_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace profctl::rpc {

// The metadata key that carries the token.
inline constexpr char kAuthorizationKey[] = "authorization";

// `given` if it is not empty, else PROFCTL_TOKEN, else what the file PROFCTL_TOKEN_FILE holds, else
// nothing. Spaces and line ends around a token, and a byte-order mark, are not part of it.
absl::StatusOr<std::string> LoadToken(std::string_view given = {});

// The absolute path that LoadToken reads. Empty if there is none, or it cannot be read twice.
std::string TokenFile(std::string_view given);

absl::StatusOr<std::string> ReadTokenFile(const std::string& path);

// The metadata value that carries `token`.
std::string Authorization(std::string_view token);

// Compares in constant time, wherever the two differ.
bool Authorizes(std::string_view authorization, std::string_view token);

}  // namespace profctl::rpc

#endif  // PROFCTL_RPC_TOKEN_H_
