// Turns a token into the key and certificates of mutual TLS, so that two ends that share a token
// recognise each other without sending it. Thread-safe.

#ifndef PROFCTL_RPC_TOKEN_TLS_H_
#define PROFCTL_RPC_TOKEN_TLS_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "rpc/tls_files.h"

namespace profctl::rpc {

// The name in every derived certificate. The key shows who an end is, so no host's name matters.
inline constexpr char kTokenTlsName[] = "profctl";

// A worker and a client both use the result. It is slow on purpose, to make guessing a token from a
// certificate costly, so keep it.
absl::StatusOr<TlsTexts> DeriveTlsTexts(std::string_view token);

// Whether both are PEM certificates, and for one key.
bool HaveSameKey(std::string_view certificate, std::string_view other);

}  // namespace profctl::rpc

#endif  // PROFCTL_RPC_TOKEN_TLS_H_
