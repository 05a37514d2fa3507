#include "rpc/token_tls.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <openssl/x509v3.h>

#include <ctime>
#include <memory>
#include <string_view>

#include "rpc/tls_files.h"

namespace profctl::rpc {
namespace {

TlsObjects Derive(std::string_view token) {
  const TlsPath path{.given = "derived"};
  return ParseTlsFiles({path, path, path}, DeriveTlsTexts(token).value()).value();
}

bool Trusts(const TlsObjects& end, const TlsObjects& other, int purpose, time_t now) {
  const std::shared_ptr<X509_STORE> store(X509_STORE_new(), X509_STORE_free);
  const std::shared_ptr<X509_STORE_CTX> check(X509_STORE_CTX_new(), X509_STORE_CTX_free);
  X509_STORE_add_cert(store.get(), end.authorities.front().get());
  X509_STORE_CTX_init(check.get(), store.get(), other.chain.front().get(), nullptr);
  X509_STORE_CTX_set_purpose(check.get(), purpose);
  X509_STORE_CTX_set_time(check.get(), 0, now);
  return X509_verify_cert(check.get()) == 1;
}

TEST(TokenTls, EndsTrustEachOtherOnlyWithTheSameTokenWhateverTheirClocks) {
  const TlsObjects end = Derive("one token");
  const TlsObjects same = Derive("one token");
  const TlsObjects other = Derive("one tokem");
  for (const int purpose : {X509_PURPOSE_SSL_SERVER, X509_PURPOSE_SSL_CLIENT}) {
    for (const time_t now : {time_t{0}, std::time(nullptr), time_t{1} << 36}) {
      EXPECT_TRUE(Trusts(end, same, purpose, now));
      EXPECT_FALSE(Trusts(end, other, purpose, now));
    }
  }
}

TEST(TokenTls, NeedsAToken) { EXPECT_FALSE(DeriveTlsTexts("").ok()); }

}  // namespace
}  // namespace profctl::rpc
