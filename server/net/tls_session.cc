#include "server/net/tls_session.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509.h>

#include <new>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace profctl::server {
namespace {

constexpr int kMaxClientChainBytes = 32 << 10;

int ChooseHttp2(SSL* /*ssl*/, const unsigned char** chosen, unsigned char* chosen_size,
                const unsigned char* offered, unsigned offered_size, void* /*state*/) {
  static constexpr unsigned char kHttp2[] = {2, 'h', '2'};
  unsigned char* found = nullptr;
  if (SSL_select_next_proto(&found, chosen_size, kHttp2, sizeof kHttp2, offered, offered_size) !=
      OPENSSL_NPN_NEGOTIATED) {
    return SSL_TLSEXT_ERR_ALERT_FATAL;
  }
  *chosen = found;
  return SSL_TLSEXT_ERR_OK;
}

// Lets the handshake continue whatever the result, which TlsSession::auth_state then gives.
int VerifyAndContinue(X509_STORE_CTX* store, void* /*state*/) {
  if (X509_verify_cert(store) != 1 && X509_STORE_CTX_get_error(store) == X509_V_OK) {
    X509_STORE_CTX_set_error(store, X509_V_ERR_UNSPECIFIED);
  }
  return 1;
}

bool Configure(SSL_CTX* context, const rpc::TlsObjects& objects) {
  // No session is resumed, so each connection is checked against the current authorities.
  SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_max_cert_list(context, kMaxClientChainBytes);
  SSL_CTX_set_alpn_select_cb(context, ChooseHttp2, nullptr);
  if (!objects.authorities.empty()) {
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
    SSL_CTX_set_cert_verify_callback(context, VerifyAndContinue, nullptr);
  }
  // The groups leave out the finite-field ones, with which a client could make a handshake slow.
  bool ok = SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) == 1 &&
            SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20") == 1 &&
            SSL_CTX_set1_groups_list(context, "X25519:P-256:P-384") == 1 &&
            SSL_CTX_use_certificate(context, objects.chain.front().get()) == 1 &&
            SSL_CTX_use_PrivateKey(context, objects.key.get()) == 1;
  for (size_t i = 1; i < objects.chain.size(); ++i) {
    ok = ok && SSL_CTX_add1_chain_cert(context, objects.chain[i].get()) == 1;
  }
  for (const std::shared_ptr<X509>& authority : objects.authorities) {
    ok = ok && X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get()) == 1;
  }
  return ok;
}

}  // namespace

absl::StatusOr<std::shared_ptr<SSL_CTX>> MakeTlsContext(const rpc::TlsPaths& paths,
                                                        const rpc::TlsTexts& texts) {
  ASSIGN_OR_RETURN(const rpc::TlsObjects objects, rpc::ParseTlsFiles(paths, texts));
  if (objects.chain.empty()) {
    return absl::InvalidArgumentError(
        "PROFCTL_TLS_CA is set, and to check clients' certificates a worker needs its own: set "
        "PROFCTL_TLS_CERT and PROFCTL_TLS_KEY");
  }
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  if (context != nullptr && Configure(context.get(), objects)) return context;
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return absl::InvalidArgumentError(absl::StrCat("cannot serve TLS with PROFCTL_TLS_CERT ",
                                                 paths.certificate.given, ": ",
                                                 reason != nullptr ? reason : "OpenSSL failed"));
}

TlsSession::TlsSession(SSL_CTX& context) : ssl_(SSL_new(&context), SSL_free) {
  if (ssl_ == nullptr) throw std::bad_alloc();
  SSL_set_bio(ssl_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  if (SSL_get_rbio(ssl_.get()) == nullptr || SSL_get_wbio(ssl_.get()) == nullptr) {
    throw std::bad_alloc();
  }
  SSL_set_accept_state(ssl_.get());
}

bool TlsSession::Decrypt(std::string_view received, std::string& plain, std::string& out) {
  ERR_clear_error();
  size_t size = 0;
  if (BIO_write_ex(SSL_get_rbio(ssl_.get()), received.data(), received.size(), &size) != 1) {
    return false;
  }
  char buffer[4096];
  while (SSL_read_ex(ssl_.get(), buffer, sizeof buffer, &size) == 1) {
    plain.append(buffer, size);
    established_ = true;  // Set now: a partial later handshake message would fail the test below.
  }
  const bool alive = SSL_get_error(ssl_.get(), 0) == SSL_ERROR_WANT_READ;
  established_ |= alive && SSL_is_init_finished(ssl_.get()) == 1;
  Drain(out);
  return alive;
}

bool TlsSession::Encrypt(std::string_view plain, std::string& out) {
  size_t size = 0;
  const bool written = SSL_write_ex(ssl_.get(), plain.data(), plain.size(), &size) == 1;
  if (!written) ERR_clear_error();
  Drain(out);
  return written;
}

void TlsSession::Drain(std::string& out) {
  BIO* const output = SSL_get_wbio(ssl_.get());
  const size_t at = out.size();
  size_t size = BIO_ctrl_pending(output);
  out.resize(at + size);
  if (size > 0) BIO_read_ex(output, &out[at], size, &size);
}

AuthState TlsSession::auth_state() const {
  if (SSL_get_verify_mode(ssl_.get()) == SSL_VERIFY_NONE) return AuthState::kOk;
  if (SSL_get0_peer_certificate(ssl_.get()) == nullptr) return AuthState::kNoCertificate;
  switch (SSL_get_verify_result(ssl_.get())) {
    case X509_V_OK:
      return AuthState::kOk;
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CERT_NOT_YET_VALID:
      return AuthState::kExpiredOrEarlyCertificate;
    default:
      return AuthState::kUntrustedCertificate;
  }
}

}  // namespace profctl::server
