// Where the environment says that the files for TLS are. Reading them is rpc/tls_files.h.

#ifndef PROFCTL_RPC_TLS_PATHS_H_
#define PROFCTL_RPC_TLS_PATHS_H_

#include <string>

namespace profctl::rpc {

struct TlsPath {
  const char* variable = "";
  std::string given;     // Empty where the variable is not set.
  std::string absolute;  // The job may change its directory before the file is read again.

  bool set() const { return !given.empty(); }
};

struct TlsPaths {
  TlsPath certificate;
  TlsPath key;
  TlsPath authority;

  bool any() const { return certificate.set() || key.set() || authority.set(); }
};

// Reads the environment, so it is for the caller's thread.
TlsPaths ReadTlsPaths();

}  // namespace profctl::rpc

#endif  // PROFCTL_RPC_TLS_PATHS_H_
