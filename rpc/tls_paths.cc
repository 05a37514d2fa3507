#include "rpc/tls_paths.h"

#include <cstdlib>
#include <filesystem>
#include <system_error>

namespace profctl::rpc {
namespace {

TlsPath Read(const char* variable) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): the caller's thread.
  if (value == nullptr || *value == '\0') return {.variable = variable};
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(value, error);
  return {.variable = variable, .given = value, .absolute = error ? value : absolute.string()};
}

}  // namespace

TlsPaths ReadTlsPaths() {
  return {Read("PROFCTL_TLS_CERT"), Read("PROFCTL_TLS_KEY"), Read("PROFCTL_TLS_CA")};
}

}  // namespace profctl::rpc
