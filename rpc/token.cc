#include "rpc/token.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace profctl::rpc {
namespace {

constexpr size_t kMaxTokenBytes = 1024;
constexpr std::string_view kScheme = "Bearer ";

absl::StatusOr<std::string> Clean(std::string_view token, std::string_view origin) {
  token = absl::StripAsciiWhitespace(absl::StripPrefix(token, "\xef\xbb\xbf"));
  if (token.empty()) return absl::InvalidArgumentError(absl::StrCat(origin, " is empty"));
  if (token.size() > kMaxTokenBytes || !std::ranges::all_of(token, absl::ascii_isprint)) {
    return absl::InvalidArgumentError(absl::StrCat(origin, " must be one line of up to ",
                                                   kMaxTokenBytes, " printable ASCII characters"));
  }
  return std::string(token);
}

std::string Variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): the caller's thread.
  return value != nullptr ? value : "";
}

}  // namespace

absl::StatusOr<std::string> ReadTokenFile(const std::string& path) {
  const std::string origin = absl::StrCat("PROFCTL_TOKEN_FILE ", path);
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return absl::ErrnoToStatus(errno, absl::StrCat("cannot read ", origin));
  std::string bytes(4 * kMaxTokenBytes, '\0');
  bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file));
  const int error = std::ferror(file) != 0 ? errno : 0;
  std::fclose(file);
  if (error != 0) return absl::ErrnoToStatus(error, absl::StrCat("cannot read ", origin));
  return Clean(bytes, origin);
}

absl::StatusOr<std::string> LoadToken(std::string_view given) {
  if (!given.empty()) return Clean(given, "the token");
  const std::string token = Variable("PROFCTL_TOKEN");
  if (!token.empty()) return Clean(token, "PROFCTL_TOKEN");
  const std::string path = Variable("PROFCTL_TOKEN_FILE");
  return path.empty() ? std::string() : ReadTokenFile(path);
}

std::string TokenFile(std::string_view given) {
  if (!given.empty() || !Variable("PROFCTL_TOKEN").empty()) return "";
  std::error_code error;
  const auto path = std::filesystem::absolute(Variable("PROFCTL_TOKEN_FILE"), error);
  // Never reread a path that names a descriptor, which the job may reuse for something else.
  for (const char* folder : {"/dev/fd/", "/dev/stdin", "/proc/"}) {
    if (path.string().starts_with(folder)) return "";
  }
  return std::filesystem::is_regular_file(path, error) ? path.string() : "";
}

std::string Authorization(std::string_view token) { return absl::StrCat(kScheme, token); }

bool Authorizes(std::string_view authorization, std::string_view token) {
  if (token.empty() || !absl::StartsWithIgnoreCase(authorization, kScheme)) return false;
  const std::string_view offered = authorization.substr(kScheme.size());
  // Volatile, so that the compiler cannot leave the loop at the first difference.
  volatile size_t difference = offered.size() ^ token.size();
  for (size_t i = 0; i < offered.size(); ++i) {
    difference = difference | static_cast<uint8_t>(offered[i] ^ token[i % token.size()]);
  }
  return difference == 0;
}

}  // namespace profctl::rpc
