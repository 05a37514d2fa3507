#include "server/net/secrets.h"

#include <chrono>
#include <new>
#include <thread>
#include <utility>

#include "agent/os/background_thread.h"
#include "base/status_macros.h"
#include "base/system_clock.h"
#include "rpc/refusals.h"
#include "rpc/token.h"
#include "rpc/token_tls.h"

namespace profctl::server {
namespace {

constexpr int64_t kReloadNs = 1'000'000'000;
// A half-written token looks valid, so a new one must still be the same after this long.
constexpr std::chrono::milliseconds kTokenSettles(100);

const char* RefusalFor(AuthState state) {
  switch (state) {
    case AuthState::kOk:
      return nullptr;
    case AuthState::kPlainText:
      return rpc::kPlainTextRefusal;
    case AuthState::kNoCertificate:
      return rpc::kNoCertificateRefusal;
    case AuthState::kExpiredOrEarlyCertificate:
      return rpc::kCertificateDatesRefusal;
    default:
      return rpc::kUntrustedCertificateRefusal;
  }
}

}  // namespace

Secrets::Secrets(const agent::Settings& settings)
    : paths_(settings.tls), token_file_(settings.token_file), reloaded_ns_(MonotonicNs()) {}

absl::StatusOr<std::shared_ptr<Secrets>> Secrets::Load(const agent::Settings& settings) {
  std::shared_ptr<Secrets> secrets(new Secrets(settings));
  RETURN_IF_ERROR(secrets->ReloadTls());
  if (!settings.token.empty()) RETURN_IF_ERROR(secrets->UseToken(settings.token));
  return secrets;
}

void Secrets::Refresh() {
  if (!paths_.any() && token_file_.empty()) return;
  const MutexLock lock(mutex_);
  const int64_t age_ns = MonotonicNs() - reloaded_ns_;
  if (reloading_since_ns_ || age_ns < kReloadNs) return;
  const absl::Status started =
      agent::StartBackgroundThread("profctl-reload", [self = shared_from_this()] {
        self->Reload();
      }).status();
  if (!started.ok()) {
    reload_status_ = started;
    reloaded_ns_ = MonotonicNs();
    return;
  }
  reloading_since_ns_ = MonotonicNs();
  const int64_t until_ns = *reloading_since_ns_ + (age_ns > 2 * kReloadNs ? kReloadNs : 0);
  while (reloading_since_ns_ && MonotonicNs() < until_ns) {
    reloaded_.WaitFor(mutex_, until_ns - MonotonicNs());
  }
}

absl::Status Secrets::Admit(AuthState state, const SSL_CTX* context,
                            std::string_view authorization) const {
  const MutexLock lock(mutex_);
  if (paths_.any()) {
    if (const char* refusal = RefusalFor(state)) return absl::UnauthenticatedError(refusal);
  } else if (state == AuthState::kOk && context == tls_.get()) {
    return absl::OkStatus();  // Its certificate was derived from the present token.
  }
  if (token_.empty() || rpc::Authorizes(authorization, token_)) return absl::OkStatus();
  return absl::UnauthenticatedError(rpc::kTokenRefusal);
}

std::shared_ptr<SSL_CTX> Secrets::tls() const {
  const MutexLock lock(mutex_);
  return tls_;
}

std::string Secrets::reload_error() const {
  const MutexLock lock(mutex_);
  const bool is_wordless = !reload_status_.ok() && reload_status_.message().empty();
  return std::string(is_wordless ? "there was no memory to read the files"
                                 : reload_status_.message());
}

void Secrets::Reload() noexcept {
  absl::Status status;
  try {
    status = ReloadTls();
    status.Update(ReloadToken());
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("");
  }
  const MutexLock lock(mutex_);
  reload_status_ = std::move(status);
  reloading_since_ns_.reset();
  reloaded_ns_ = MonotonicNs();
  reloaded_.SignalAll();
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

absl::Status Secrets::ReloadToken() {
  if (token_file_.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(std::string token, rpc::ReadTokenFile(token_file_));
  {
    const MutexLock lock(mutex_);
    if (token == token_) return absl::OkStatus();
  }
  std::this_thread::sleep_for(kTokenSettles);
  ASSIGN_OR_RETURN(const std::string again, rpc::ReadTokenFile(token_file_));
  return again == token ? UseToken(std::move(token)) : absl::OkStatus();
}

absl::Status Secrets::UseToken(std::string token) {
  std::shared_ptr<SSL_CTX> derived;
  if (!paths_.any()) {
    ASSIGN_OR_RETURN(const rpc::TlsTexts texts, rpc::DeriveTlsTexts(token));
    const rpc::TlsPath origin{.variable = "PROFCTL_TOKEN", .given = "(derived)"};
    ASSIGN_OR_RETURN(derived, MakeTlsContext({origin, origin, origin}, texts));
  }
  const MutexLock lock(mutex_);
  token_ = std::move(token);
  if (derived != nullptr) tls_.swap(derived);
  return absl::OkStatus();
}

}  // namespace profctl::server
