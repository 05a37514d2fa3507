#include "server/net/secrets.h"

#include <new>
#include <utility>

#include "agent/os/background_thread.h"
#include "base/status_macros.h"
#include "base/system_clock.h"
#include "rpc/token.h"
#include "server/net/tls_session.h"

namespace profctl::server {
namespace {

constexpr int64_t kReloadNs = 1'000'000'000;
constexpr int64_t kStopNs = 250'000'000;

}  // namespace

Secrets::Secrets(const agent::Settings& settings)
    : paths_(settings.tls), token_file_(settings.token_file), token_(settings.token) {}

absl::StatusOr<std::shared_ptr<Secrets>> Secrets::Load(const agent::Settings& settings) {
  std::shared_ptr<Secrets> secrets(new Secrets(settings));
  RETURN_IF_ERROR(secrets->ReloadTls());
  return secrets;
}

absl::Status Secrets::StartReloading() {
  if (!paths_.any() && token_file_.empty()) return absl::OkStatus();
  auto thread = agent::StartBackgroundThread("profctl-reload", [self = shared_from_this()] {
    while (self->WaitForNextReload()) {
      try {
        self->ReloadTls().IgnoreError();
        self->ReloadToken();
      } catch (const std::bad_alloc&) {
        continue;
      }
    }
  });
  RETURN_IF_ERROR(thread.status());
  thread_ = *std::move(thread);
  return absl::OkStatus();
}

// A read from a file system that has stalled must not hold up the job's exit.
void Secrets::StopReloading() {
  if (!thread_.joinable()) return;
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
    changed_.SignalAll();
    const int64_t until_ns = MonotonicNs() + kStopNs;
    while (reloading_ && MonotonicNs() < until_ns) changed_.WaitFor(mutex_, kStopNs);
    if (reloading_) return thread_.detach();
  }
  thread_.join();
}

bool Secrets::Authorizes(std::string_view authorization) const {
  const MutexLock lock(mutex_);
  return token_.empty() || rpc::Authorizes(authorization, token_);
}

std::shared_ptr<SSL_CTX> Secrets::tls() const {
  const MutexLock lock(mutex_);
  return tls_;
}

bool Secrets::WaitForNextReload() {
  const MutexLock lock(mutex_);
  reloading_ = false;
  changed_.SignalAll();
  if (!stopping_) changed_.WaitFor(mutex_, kReloadNs);
  return reloading_ = !stopping_;
}

// Compares the contents, because a swapped link or a copy that keeps its times may change nothing
// else.
absl::Status Secrets::ReloadTls() {
  absl::StatusOr<rpc::TlsTexts> texts = rpc::ReadTlsFiles(paths_);
  if (!texts.ok() || *texts == texts_) return texts.status();
  ASSIGN_OR_RETURN(std::shared_ptr<SSL_CTX> context, MakeTlsContext(paths_, *texts));
  texts_ = *std::move(texts);
  const MutexLock lock(mutex_);
  tls_.swap(context);
  return absl::OkStatus();
}

// A half-written token looks valid, so a new one takes effect once it has been read twice.
void Secrets::ReloadToken() {
  if (token_file_.empty()) return;
  const std::string token = rpc::ReadTokenFile(token_file_).value_or("");
  if (std::exchange(last_read_token_, token) != token || token.empty()) return;
  const MutexLock lock(mutex_);
  token_ = token;
}

}  // namespace profctl::server
