// The paths of the TLS files, from the environment. rpc/tls_files.h reads the files.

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

// Reads the environment, so call it on the job's thread, not on one of the agent's.
TlsPaths ReadTlsPaths();

}  // namespace profctl::rpc

#endif  // PROFCTL_RPC_TLS_PATHS_H_
