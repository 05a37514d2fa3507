// The worker's token and certificates. A thread reads their files again every second, so that a
// slow file system holds up no connection. Files that are missing or bad leave the last good ones
// in use. Thread-safe.

#ifndef PROFCTL_SERVER_NET_SECRETS_H_
#define PROFCTL_SERVER_NET_SECRETS_H_

#include <openssl/types.h>

#include <memory>
#include <string>
#include <string_view>
#include <thread>

#include "absl/status/statusor.h"
#include "agent/worker/settings.h"
#include "base/mutex.h"
#include "rpc/tls_files.h"

namespace profctl::server {

class Secrets : public std::enable_shared_from_this<Secrets> {
 public:
  static absl::StatusOr<std::shared_ptr<Secrets>> Load(const agent::Settings& settings);

  Secrets(const Secrets&) = delete;
  Secrets& operator=(const Secrets&) = delete;

  // The owner must call StopReloading after StartReloading, since the thread shares ownership.
  absl::Status StartReloading();
  void StopReloading();

  // `authorization` is empty for a call without one.
  bool Authorizes(std::string_view authorization) const;

  // Null where the worker has no TLS.
  std::shared_ptr<SSL_CTX> tls() const;

 private:
  explicit Secrets(const agent::Settings& settings);

  bool WaitForNextReload();
  absl::Status ReloadTls();
  void ReloadToken();

  const rpc::TlsPaths paths_;
  const std::string token_file_;
  rpc::TlsTexts texts_;
  std::string last_read_token_;
  std::thread thread_;

  mutable Mutex mutex_;
  CondVar changed_;
  bool reloading_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::string token_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<SSL_CTX> tls_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_SECRETS_H_
