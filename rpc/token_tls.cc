#include "rpc/token_tls.h"

#include <openssl/bn.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>
#include <initializer_list>
#include <memory>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"

namespace profctl::rpc {
namespace {

// Both ends must agree on these three, so a change breaks every mix of versions. The salt is fixed
// because the ends share nothing but the token. The rounds take under 0.1 s and no memory.
constexpr char kSalt[] = "profctl token TLS 1";
constexpr int kRounds = 210'000;
constexpr char kAuthorityName[] = "profctl token authority";

constexpr size_t kScalarBytes = 32;
constexpr size_t kPointBytes = 1 + (2 * kScalarBytes);

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

const unsigned char* AsBytes(const char* text) {
  return reinterpret_cast<const unsigned char*>(text);
}

// Reduces 512 bits to a scalar from 1 to the group's order less 1, as in FIPS 186-5, A.2.1.
Owned<BIGNUM> DeriveScalar(std::string_view token, const EC_GROUP& group) {
  std::array<unsigned char, 2 * kScalarBytes> bits{};
  const Owned<BN_CTX> scratch(BN_CTX_new(), BN_CTX_free);
  const Owned<BIGNUM> range(BN_dup(EC_GROUP_get0_order(&group)), BN_free);
  Owned<BIGNUM> scalar(BN_new(), BN_clear_free);
  const bool ok =
      scratch && range && scalar &&
      PKCS5_PBKDF2_HMAC(token.data(), static_cast<int>(token.size()), AsBytes(kSalt),
                        sizeof kSalt - 1, kRounds, EVP_sha512(), bits.size(), bits.data()) == 1 &&
      BN_bin2bn(bits.data(), bits.size(), scalar.get()) != nullptr &&
      BN_sub_word(range.get(), 1) == 1 &&
      BN_nnmod(scalar.get(), scalar.get(), range.get(), scratch.get()) == 1 &&
      BN_add_word(scalar.get(), 1) == 1;
  if (!ok) scalar.reset();
  return scalar;
}

Owned<EVP_PKEY> DeriveKey(std::string_view token) {
  const Owned<EC_GROUP> group(EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1), EC_GROUP_free);
  if (!group) return {nullptr, EVP_PKEY_free};
  const Owned<BIGNUM> scalar = DeriveScalar(token, *group);
  const Owned<EC_POINT> point(EC_POINT_new(group.get()), EC_POINT_free);
  const Owned<EVP_PKEY_CTX> context(EVP_PKEY_CTX_new_from_name(nullptr, "EC", nullptr),
                                    EVP_PKEY_CTX_free);
  std::string curve = SN_X9_62_prime256v1;
  std::array<unsigned char, kScalarBytes> secret{};
  std::array<unsigned char, kPointBytes> published{};
  OSSL_PARAM parameters[] = {
      OSSL_PARAM_construct_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, curve.data(), 0),
      OSSL_PARAM_construct_BN(OSSL_PKEY_PARAM_PRIV_KEY, secret.data(), secret.size()),
      OSSL_PARAM_construct_octet_string(OSSL_PKEY_PARAM_PUB_KEY, published.data(), kPointBytes),
      OSSL_PARAM_construct_end()};
  EVP_PKEY* key = nullptr;
  if (scalar && point && context &&
      BN_bn2nativepad(scalar.get(), secret.data(), secret.size()) > 0 &&
      EC_POINT_mul(group.get(), point.get(), scalar.get(), nullptr, nullptr, nullptr) == 1 &&
      EC_POINT_point2oct(group.get(), point.get(), POINT_CONVERSION_UNCOMPRESSED, published.data(),
                         kPointBytes, nullptr) == kPointBytes &&
      EVP_PKEY_fromdata_init(context.get()) == 1) {
    EVP_PKEY_fromdata(context.get(), &key, EVP_PKEY_KEYPAIR, parameters);
  }
  return {key, EVP_PKEY_free};
}

// Empty if `write` fails.
std::string WritePem(absl::FunctionRef<int(BIO*)> write) {
  const Owned<BIO> output(BIO_new(BIO_s_mem()), BIO_free_all);
  if (!output || write(output.get()) != 1) return "";
  char* text = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(output.get(), &text));
  return {text, size};
}

bool SetCommonName(X509_NAME* name, const char* text) {
  return X509_NAME_add_entry_by_NID(name, NID_commonName, MBSTRING_ASC, AsBytes(text), -1, -1, 0) ==
         1;
}

// The certificate is valid from the first to the last date that X.509 can express, so that no clock
// matters. Returns PEM, or nothing.
std::string Issue(EVP_PKEY* key, int serial, const char* subject,
                  std::initializer_list<std::pair<int, const char*>> extensions) {
  const Owned<X509> owner(X509_new(), X509_free);
  X509* const certificate = owner.get();
  bool ok = certificate != nullptr && X509_set_version(certificate, X509_VERSION_3) == 1 &&
            ASN1_INTEGER_set(X509_get_serialNumber(certificate), serial) == 1 &&
            ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), "19500101000000Z") == 1 &&
            ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), "99991231235959Z") == 1 &&
            SetCommonName(X509_get_subject_name(certificate), subject) &&
            SetCommonName(X509_get_issuer_name(certificate), kAuthorityName) &&
            X509_set_pubkey(certificate, key) == 1;
  for (const auto& [id, value] : extensions) {
    const Owned<X509_EXTENSION> extension(X509V3_EXT_nconf_nid(nullptr, nullptr, id, value),
                                          X509_EXTENSION_free);
    ok = ok && extension && X509_add_ext(certificate, extension.get(), -1) == 1;
  }
  if (!ok || X509_sign(certificate, key, EVP_sha256()) <= 0) return "";
  return WritePem([certificate](BIO* output) { return PEM_write_bio_X509(output, certificate); });
}

Owned<X509> ReadCertificate(std::string_view text) {
  const Owned<BIO> input(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free_all);
  return {input ? PEM_read_bio_X509(input.get(), nullptr, nullptr, nullptr) : nullptr, X509_free};
}

}  // namespace

absl::StatusOr<TlsTexts> DeriveTlsTexts(std::string_view token) {
  if (token.empty()) return absl::InvalidArgumentError("the token is empty");
  const absl::Cleanup clear = [] { ERR_clear_error(); };
  // OpenSSL would free its state in exit(), under threads that still use it.
  const Owned<EVP_PKEY> key = OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr) == 1
                                  ? DeriveKey(token)
                                  : Owned<EVP_PKEY>(nullptr, EVP_PKEY_free);
  TlsTexts texts;
  if (key) {
    // Signatures are random, so each end's certificates differ in their bytes. One that signed
    // itself would be trusted only byte for byte, hence the authority.
    texts.authority = Issue(key.get(), 1, kAuthorityName,
                            {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                             {NID_key_usage, "critical,keyCertSign"}});
    texts.certificate =
        Issue(key.get(), 2, kTokenTlsName,
              {{NID_key_usage, "critical,digitalSignature"},
               {NID_ext_key_usage, "serverAuth,clientAuth"},
               {NID_subject_alt_name, absl::StrCat("DNS:", kTokenTlsName).c_str()}});
    texts.key = WritePem([&key](BIO* output) {
      return PEM_write_bio_PrivateKey(output, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
    });
  }
  if (texts.authority.empty() || texts.certificate.empty() || texts.key.empty()) {
    const char* reason = ERR_reason_error_string(ERR_peek_last_error());
    return absl::ResourceExhaustedError(absl::StrCat("cannot derive a TLS key from the token: ",
                                                     reason != nullptr ? reason : "out of memory"));
  }
  return texts;
}

bool HaveSameKey(std::string_view certificate, std::string_view other) {
  const absl::Cleanup clear = [] { ERR_clear_error(); };
  const Owned<X509> first = ReadCertificate(certificate);
  const Owned<X509> second = ReadCertificate(other);
  const EVP_PKEY* const key = first && second ? X509_get0_pubkey(first.get()) : nullptr;
  return key != nullptr && EVP_PKEY_eq(key, X509_get0_pubkey(second.get())) == 1;
}

}  // namespace profctl::rpc
