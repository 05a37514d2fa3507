// Reads and checks the certificate, key and authorities of either end of a connection. An error
// names the variable and the file, and never quotes a key. Thread-safe.

#ifndef PROFCTL_RPC_TLS_FILES_H_
#define PROFCTL_RPC_TLS_FILES_H_

#include <openssl/types.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "rpc/tls_paths.h"

namespace profctl::rpc {

// PEM, without byte-order marks and carriage returns. Empty for a path that is not set.
struct TlsTexts {
  std::string certificate;
  std::string key;
  std::string authority;

  bool operator==(const TlsTexts&) const = default;
};

struct TlsObjects {
  std::vector<std::shared_ptr<X509>> chain;  // The end's own certificate comes first.
  std::shared_ptr<EVP_PKEY> key;
  std::vector<std::shared_ptr<X509>> authorities;
};

absl::StatusOr<TlsTexts> ReadTlsFiles(const TlsPaths& paths);

// Fails for a file that is damaged or has expired, and for a key that is not the certificate's.
absl::StatusOr<TlsObjects> ParseTlsFiles(const TlsPaths& paths, const TlsTexts& texts);

}  // namespace profctl::rpc

#endif  // PROFCTL_RPC_TLS_FILES_H_
