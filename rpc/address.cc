#include "rpc/address.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace profctl::rpc {
namespace {

constexpr size_t kMaxHostBytes = 253;

bool IsName(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_';
  });
}

bool IsIpv6(std::string_view host) {
  const size_t zone = host.find('%');
  if (zone != std::string_view::npos && !IsName(host.substr(zone + 1))) return false;
  in6_addr parsed{};
  return !absl::StrContains(host, '\0') &&
         inet_pton(AF_INET6, std::string(host.substr(0, zone)).c_str(), &parsed) == 1;
}

// The resolver would read "7470" or "10.1" as an old short form of an address.
bool IsBadIpv4(std::string_view host) {
  in_addr parsed{};
  return host.find_first_not_of("0123456789.") == std::string_view::npos &&
         inet_pton(AF_INET, std::string(host).c_str(), &parsed) != 1;
}

}  // namespace

std::string Address::ToString() const {
  if (!port) return host;
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", *port)
                                      : absl::StrCat(host, ":", *port);
}

absl::StatusOr<Address> ParseAddress(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const auto bad = [text](std::string_view cause) {
    return absl::InvalidArgumentError(
        absl::StrCat("bad address '", text.substr(0, kMaxHostBytes), "': ", cause));
  };
  if (absl::StrContains(text, "://")) return bad("write host or host:port, with no scheme");
  if (IsIpv6(text)) return Address{std::string(text)};

  std::string_view host = text.substr(0, text.find(':'));
  std::string_view rest = text.substr(host.size());
  if (text.starts_with('[')) {
    const size_t close = text.find(']');
    if (close == std::string_view::npos) return bad("the [ is not closed");
    host = text.substr(1, close - 1);
    rest = text.substr(close + 1);
    if (!IsIpv6(host)) return bad("brackets must hold an IPv6 address");
  } else if (std::ranges::count(text, ':') > 1) {
    return bad("it has several colons and is no IPv6 address; write one with a port as [::1]:7470");
  } else if (host.empty()) {
    return bad("the host is missing");
  } else if (!IsName(host) || host.size() > kMaxHostBytes) {
    return bad("a host name has up to 253 letters, digits, dots, hyphens and underscores");
  } else if (IsBadIpv4(host)) {
    return bad("that is neither a host name nor an IPv4 address; write host or host:port");
  }
  if (rest.empty()) return Address{std::string(host)};
  uint32_t port = 0;
  if (!rest.starts_with(':') || !std::ranges::all_of(rest.substr(1), absl::ascii_isdigit) ||
      !absl::SimpleAtoi(rest.substr(1), &port) || port > UINT16_MAX) {
    return bad("the port must be a number up to 65535");
  }
  return Address{std::string(host), static_cast<uint16_t>(port)};
}

}  // namespace profctl::rpc
