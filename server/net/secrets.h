// The worker's token and certificates, which decide whom it admits. Their files are read again
// every second while there are clients, on another thread, so that a slow file system holds up no
// connection. Files that are missing or bad leave the last good ones in use. Thread-safe.

#ifndef PROFCTL_SERVER_NET_SECRETS_H_
#define PROFCTL_SERVER_NET_SECRETS_H_

#include <openssl/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "agent/worker/settings.h"
#include "base/mutex.h"
#include "rpc/tls_files.h"
#include "server/net/tls_session.h"

namespace profctl::server {

class Secrets : public std::enable_shared_from_this<Secrets> {
 public:
  // Call it on one of the job's threads, since OpenSSL reads the environment as it starts.
  static absl::StatusOr<std::shared_ptr<Secrets>> Load(const agent::Settings& settings);

  Secrets(const Secrets&) = delete;
  Secrets& operator=(const Secrets&) = delete;

  // Call it often while there are clients. After a time without any it waits briefly for the files,
  // so that a token which has been replaced meanwhile admits nobody.
  void Refresh();

  // Decides on a call. `context` is what tls() gave its connection, and `authorization` is empty
  // for a call without one.
  absl::Status Admit(AuthState state, const SSL_CTX* context, std::string_view authorization) const;

  // From the TLS files, or else derived from the token. Null where the worker has neither.
  std::shared_ptr<SSL_CTX> tls() const;

  // Why the files could not be used when they were last read. Empty if they could.
  std::string reload_error() const;

 private:
  explicit Secrets(const agent::Settings& settings);

  void Reload() noexcept;
  absl::Status ReloadTls();
  absl::Status ReloadToken();
  absl::Status UseToken(std::string token);

  const rpc::TlsPaths paths_;
  const std::string token_file_;
  rpc::TlsTexts texts_;  // Only the one reload that is running uses it.

  mutable Mutex mutex_;
  CondVar reloaded_;
  std::optional<int64_t> reloading_since_ns_ ABSL_GUARDED_BY(mutex_);
  int64_t reloaded_ns_ ABSL_GUARDED_BY(mutex_);
  absl::Status reload_status_ ABSL_GUARDED_BY(mutex_);
  std::string token_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<SSL_CTX> tls_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_SECRETS_H_
