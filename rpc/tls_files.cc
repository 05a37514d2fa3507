#include "rpc/tls_files.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/status_macros.h"

namespace profctl::rpc {
namespace {

constexpr off_t kMaxFileBytes = 1 << 20;
constexpr int kMinSecurityBits = 112;  // RSA of 2,048 bits.

using Certificates = std::vector<std::shared_ptr<X509>>;

std::string Origin(const TlsPath& path) { return absl::StrCat(path.variable, " ", path.given); }

absl::Status Bad(const TlsPath& path, std::string_view fault) {
  return absl::InvalidArgumentError(absl::StrCat(Origin(path), " ", fault));
}

absl::Status ReadFile(const TlsPath& path, std::string& text) {
  if (!path.set()) return absl::OkStatus();
  if (absl::StrContains(path.given, "-----BEGIN")) {
    return absl::InvalidArgumentError(
        absl::StrCat(path.variable, " holds PEM text, and must be the path of a file"));
  }
  const auto unreadable = [&path] {
    const int error = errno;
    return absl::ErrnoToStatus(error, absl::StrCat("cannot read ", Origin(path)));
  };
  // Opening a pipe would otherwise wait for a writer.
  const int fd = open(path.absolute.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (fd < 0) return unreadable();
  const absl::Cleanup closer = [fd] { close(fd); };
  struct stat status{};
  if (fstat(fd, &status) != 0) return unreadable();
  if (!S_ISREG(status.st_mode)) return Bad(path, "is not a regular file");
  if (status.st_size > kMaxFileBytes) return Bad(path, "is over the limit of 1 MiB");
  text.resize(status.st_size);
  const ssize_t size = read(fd, text.data(), text.size());
  if (size < 0) return unreadable();
  text.resize(size);
  absl::StrReplaceAll({{"\xef\xbb\xbf", ""}, {"\r", ""}}, &text);
  return text.empty() ? Bad(path, "is empty") : absl::OkStatus();
}

std::unique_ptr<BIO, decltype(&BIO_free)> Open(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

// Replaces OpenSSL's password callback, which would prompt on the job's terminal.
int NoPassword(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*state*/) { return -1; }

absl::StatusOr<Certificates> ParseCertificates(const TlsPath& path, const std::string& text) {
  Certificates certificates;
  const auto input = Open(text);
  while (X509* certificate = PEM_read_bio_X509(input.get(), nullptr, NoPassword, nullptr)) {
    certificates.emplace_back(certificate, X509_free);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return Bad(path, "has a certificate that is damaged or cut short");
  }
  if (certificates.empty()) {
    return Bad(path, "is not a PEM certificate, which has a line -----BEGIN CERTIFICATE-----");
  }
  return certificates;
}

absl::StatusOr<std::shared_ptr<EVP_PKEY>> ParseKey(const TlsPath& path, const std::string& text) {
  std::shared_ptr<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(Open(text).get(), nullptr, NoPassword, nullptr), EVP_PKEY_free);
  if (key == nullptr) {
    return Bad(path, absl::StrContains(text, "ENCRYPTED")
                         ? "is encrypted; `openssl pkey -in FILE -out NEW` removes the password"
                         : "is not a whole PEM private key");
  }
  if (EVP_PKEY_get_security_bits(key.get()) < kMinSecurityBits) {
    return Bad(path, "is too weak; use P-256, or RSA of at least 2048 bits");
  }
  return key;
}

bool HasExpired(const std::shared_ptr<X509>& certificate) {
  return X509_cmp_current_time(X509_get0_notAfter(certificate.get())) < 0;
}

absl::Status Expired(const TlsPath& path, const X509& certificate) {
  std::tm end{};
  ASN1_TIME_to_tm(X509_get0_notAfter(&certificate), &end);
  return Bad(path, absl::StrFormat("expired on %d-%02d-%02d at %02d:%02d UTC; renew it",
                                   end.tm_year + 1900, end.tm_mon + 1, end.tm_mday, end.tm_hour,
                                   end.tm_min));
}

absl::Status ParsePair(const TlsPaths& paths, const TlsTexts& texts, TlsObjects& objects) {
  ASSIGN_OR_RETURN(Certificates chain, ParseCertificates(paths.certificate, texts.certificate));
  if (HasExpired(chain.front())) return Expired(paths.certificate, *chain.front());
  ASSIGN_OR_RETURN(std::shared_ptr<EVP_PKEY> key, ParseKey(paths.key, texts.key));
  if (X509_check_private_key(chain.front().get(), key.get()) != 1) {
    return Bad(paths.key, absl::StrCat("is not the key of the first certificate in ",
                                       Origin(paths.certificate)));
  }
  objects.chain = std::move(chain);
  objects.key = std::move(key);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TlsTexts> ReadTlsFiles(const TlsPaths& paths) {
  if (paths.certificate.set() != paths.key.set()) {
    return absl::InvalidArgumentError(
        absl::StrCat(paths.key.set() ? paths.certificate.variable : paths.key.variable,
                     " is not set; a certificate and its key go together"));
  }
  TlsTexts texts;
  absl::Status status = ReadFile(paths.certificate, texts.certificate);
  status.Update(ReadFile(paths.key, texts.key));
  status.Update(ReadFile(paths.authority, texts.authority));
  RETURN_IF_ERROR(status);
  return texts;
}

absl::StatusOr<TlsObjects> ParseTlsFiles(const TlsPaths& paths, const TlsTexts& texts) {
  // OpenSSL would free its state in exit(), under threads that still use it.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr);
  const absl::Cleanup clear = [] { ERR_clear_error(); };
  TlsObjects objects;
  if (paths.certificate.set()) {
    RETURN_IF_ERROR(ParsePair(paths, texts, objects));
  }
  if (paths.authority.set()) {
    ASSIGN_OR_RETURN(Certificates all, ParseCertificates(paths.authority, texts.authority));
    if (std::ranges::all_of(all, HasExpired)) return Expired(paths.authority, *all.front());
    objects.authorities = std::move(all);
  }
  return objects;
}

}  // namespace profctl::rpc
