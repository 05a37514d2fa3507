// The worker's end of TLS, as a translation of bytes that touches no socket. A handshake succeeds
// whatever the client's certificate, so that the worker can say in words what is wrong with it.

#ifndef PROFCTL_SERVER_NET_TLS_SESSION_H_
#define PROFCTL_SERVER_NET_TLS_SESSION_H_

#include <openssl/types.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "rpc/tls_files.h"

namespace profctl::server {

// What TLS has shown of a client.
enum class AuthState : uint8_t {
  kOk,
  kPlainText,
  kNoCertificate,
  kExpiredOrEarlyCertificate,
  kUntrustedCertificate,
};

// With authorities, it asks clients for certificates. It may be shared between threads.
absl::StatusOr<std::shared_ptr<SSL_CTX>> MakeTlsContext(const rpc::TlsPaths& paths,
                                                        const rpc::TlsTexts& texts);

// Not thread-safe. Each call appends to `out` what must be sent, and returns false once the session
// is over.
class TlsSession {
 public:
  explicit TlsSession(SSL_CTX& context);

  bool Decrypt(std::string_view received, std::string& plain, std::string& out);
  bool Encrypt(std::string_view plain, std::string& out);

  bool established() const { return established_; }
  AuthState auth_state() const;  // Call it once the session is established.

 private:
  void Drain(std::string& out);

  std::unique_ptr<SSL, void (*)(SSL*)> ssl_;
  bool established_ = false;
};

inline constexpr char kTlsHandshakeByte = 0x16;
// A fatal `internal_error` alert, which is the only way to refuse a client before its handshake.
inline constexpr std::string_view kTlsAlert{"\x15\x03\x03\x00\x02\x02\x50", 7};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_TLS_SESSION_H_
