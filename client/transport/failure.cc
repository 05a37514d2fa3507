#include "client/transport/failure.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "rpc/announcement.h"
#include "rpc/refusals.h"
#include "rpc/socket_owner.h"
#include "rpc/token.h"

namespace profctl::client {
namespace {

using trace::WorkerStatus;

constexpr size_t kMaxQuotedBytes = 300;
// Marks an error of RefusedHere. A server cannot send a payload.
constexpr std::string_view kRefusedHerePayload = "profctl/refused-here";

std::string Quote(const absl::Status& error) {
  return ToValidUtf8(error.message().substr(0, kMaxQuotedBytes));
}

// Some servers and proxies repeat a call's metadata in their errors.
absl::Status WithoutToken(const absl::Status& error, const std::string& token) {
  if (token.empty()) return error;
  return {error.code(),
          absl::StrReplaceAll(error.message(), {{rpc::Authorization(token), "[token]"}})};
}

Failure WrongProtocol(std::string_view evidence) {
  return {WorkerStatus::kIncompatible,
          absl::StrCat("this port speaks another protocol than a profctl agent's (", evidence,
                       "); check the port number")};
}

Failure Unauthenticated(std::string message) {
  return {WorkerStatus::kUnauthenticated, std::move(message)};
}

constexpr std::string_view kEndTheFlood = "look for a client that floods it, and try again";
constexpr std::string_view kFreeMemory =
    "give the job more memory or a higher `ulimit -v`, and try again";

Failure PastLimit(std::string_view limit, std::string_view next_step) {
  return {WorkerStatus::kBusy, absl::StrCat("the worker closed the connection at its limit of ",
                                            limit, "; ", next_step)};
}

// A worker names the limit in its GOAWAY frame.
std::optional<Failure> ExplainLimit(const absl::Status& error) {
  static constexpr std::pair<std::string_view, std::string_view> kNextSteps[] = {
      {"connections", kEndTheFlood},
      {"request rate", kEndTheFlood},
      {"memory", kFreeMemory},
      {"request size", "look for a proxy that adds to the requests"},
      {"bytes before authentication", "check the credentials, and try again"},
      {"unread replies", "check that this host and the network keep up with it, and try again"},
      {"time for a handshake",
       "check that this host and the network are not stalled, and try again"},
  };
  for (const auto& [limit, next_step] : kNextSteps) {
    if (absl::StrContains(error.message(), absl::StrCat(rpc::kLimitRefusal, limit))) {
      return PastLimit(limit, next_step);
    }
  }
  return std::nullopt;
}

// A worker that has no memory left for a message sends none.
Failure ExplainExhaustion(const absl::Status& error) {
  const std::string_view cause = error.message();
  if (cause.empty() || cause == "out of memory") {
    return {WorkerStatus::kBusy, absl::StrCat("the worker is out of memory; ", kFreeMemory)};
  }
  if (absl::StrContains(cause, "; ")) {  // It has its own next step.
    return {WorkerStatus::kBusy, absl::StrCat("the worker cannot record: ", Quote(error))};
  }
  if (cause.starts_with("cannot ")) {
    return {WorkerStatus::kBusy,
            absl::StrCat("the worker ", Quote(error),
                         "; raise the job's limits (`ulimit -a`, or its cgroup's), and try again")};
  }
  return {WorkerStatus::kBusy,
          absl::StrCat("the worker is overloaded (", Quote(error), "); try again later")};
}

// A worker that is starved cannot say so, and a reset can overtake its reason. Only on this host
// does its announcement tell it from a server of another kind.
Failure ExplainClosing(const rpc::Address& address) {
  constexpr std::string_view kCauses =
      "is out of memory or descriptors, or that this host floods; check the job's `ulimit -v` and "
      "`ulimit -n`, and try again";
  if (address.port && rpc::FindLocalListener(address.ip, *address.port).ok() &&
      rpc::IsAnnounced(address.ip, *address.port)) {
    return {WorkerStatus::kBusy,
            absl::StrCat("the worker closed the connection without an answer, as one does that ",
                         kCauses)};
  }
  return {WorkerStatus::kIncompatible,
          absl::StrCat("this port took the connection, then closed it or sent something other than "
                       "gRPC. It may speak another protocol; check the port number. Or it is a "
                       "worker that ",
                       kCauses)};
}

bool AnsweredInPlainText(const absl::Status& error) {
  return absl::StrContainsIgnoreCase(error.message(), "wrong version number") ||
         absl::StrContainsIgnoreCase(error.message(), "packet length too long");
}

Failure WrongToken() {
  return Unauthenticated(
      "the worker has another token; set PROFCTL_TOKEN or PROFCTL_TOKEN_FILE as the worker has it");
}

// The words are OpenSSL's and gRPC's.
std::optional<Failure> ExplainTls(const absl::Status& error, const rpc::Address& address,
                                  const ConnectOptions& options) {
  const auto says = [&error](std::string_view words) {
    return absl::StrContainsIgnoreCase(error.message(), words);
  };
  if (options.tls_from_token) {
    // Every token's authority has the same name, and only its key differs.
    if (says("signature failure")) return WrongToken();
    if (says("certificate verify failed")) {
      return Unauthenticated(
          "the worker has a certificate of its own; set PROFCTL_TLS_CA to the certificate of the "
          "CA that issued it");
    }
  } else if (AnsweredInPlainText(error)) {
    return Unauthenticated(
        "this port has no TLS, and nothing was sent to it; give the worker PROFCTL_TLS_CERT and "
        "PROFCTL_TLS_KEY, or unset every PROFCTL_TLS_ variable here, as TensorFlow's and JAX's own "
        "servers need");
  }
  if (says("is not in peer certificate") || says("hostname verification")) {
    return Unauthenticated(absl::StrCat(
        "the worker's certificate is not for the name ",
        ToValidUtf8(CertificateName(address, options)),
        "; set PROFCTL_TLS_NAME to a name that it has, or issue one that has this name"));
  }
  if (says("certificate has expired")) {
    return Unauthenticated(
        "the worker's certificate, or its CA's, has expired; renew the worker's PROFCTL_TLS_CERT, "
        "which it reloads by itself");
  }
  if (says("not yet valid")) {
    return Unauthenticated("the worker's certificate is not yet valid; check this host's clock");
  }
  if (says("purpose")) {
    return Unauthenticated(
        "the worker's certificate is not for servers; issue one with extendedKeyUsage=serverAuth");
  }
  if (says("certificate verify failed")) {
    return Unauthenticated(
        "the worker's certificate is from an unknown CA; set PROFCTL_TLS_CA to the certificate of "
        "the CA that issued it. For a worker that has only a token, unset every PROFCTL_TLS_ "
        "variable here");
  }
  if (says("alert internal error")) return PastLimit("request rate or connections", kEndTheFlood);
  if (says("SSL_ERROR_SSL")) {
    return WrongProtocol(absl::StrCat("the TLS handshake failed: ", Quote(error)));
  }
  return std::nullopt;
}

Failure ExplainRefusal(const absl::Status& error, const ConnectOptions& options) {
  if (error.message() == rpc::kOtherUserRefusal) {
    return Unauthenticated(
        "the worker has no token, so it admits only its own user and root; run profctl, or the "
        "tunnel, as that user, or give the job and the command the same PROFCTL_TOKEN");
  }
  if (error.message() == rpc::kUnknownUserRefusal) {
    return Unauthenticated(
        "the worker has no token, and its kernel cannot say which user is calling; give the job "
        "and the command the same PROFCTL_TOKEN");
  }
  if (error.message() == rpc::kPlainTextRefusal) {
    return Unauthenticated(
        "the worker requires TLS; set PROFCTL_TLS_CA to the certificate of the CA that issued the "
        "worker's");
  }
  if (error.message() == rpc::kNoCertificateRefusal) {
    return Unauthenticated(
        "the worker requires a client certificate; set PROFCTL_TLS_CERT and PROFCTL_TLS_KEY to one "
        "from the CA that the worker trusts");
  }
  if (error.message() == rpc::kCertificateDatesRefusal) {
    return Unauthenticated(
        "the worker finds the client certificate expired or not yet valid; renew PROFCTL_TLS_CERT, "
        "or check the worker's clock");
  }
  if (error.message() == rpc::kUntrustedCertificateRefusal) {
    return Unauthenticated(
        "the worker rejected the client certificate; PROFCTL_TLS_CERT must be from the CA in the "
        "worker's PROFCTL_TLS_CA, and allow clientAuth");
  }
  if (!options.token.empty()) return WrongToken();
  return Unauthenticated(
      "the worker requires a token; set PROFCTL_TOKEN or PROFCTL_TOKEN_FILE as the worker has it");
}

// gRPC has one code for every failure to connect, and gives the cause only in words.
Failure ExplainUnavailable(const absl::Status& error, const rpc::Address& address,
                           const ConnectOptions& options) {
  const auto says = [&error](std::string_view words) {
    return absl::StrContainsIgnoreCase(error.message(), words);
  };
  if (options.tls != nullptr) {
    if (std::optional<Failure> failure = ExplainTls(error, address, options)) return *failure;
  }
  if (std::optional<Failure> failure = ExplainLimit(error)) return *failure;
  if (says("resolving") || says("DNS resolution")) {
    return {WorkerStatus::kUnreachable,
            absl::StrCat("cannot resolve the host name ", address.host, "; check its spelling"),
            true};
  }
  if (says("Connection refused")) {
    return {WorkerStatus::kUnreachable,
            "connection refused; check that the job has started, and calls profctl::Serve or is "
            "under `profctl run`. A worker "
            "that another host must reach needs PROFCTL_LISTEN=0.0.0.0 and PROFCTL_TOKEN"};
  }
  if (says("unreachable") || says("No route") || says("Cannot assign") || says("not supported")) {
    return {WorkerStatus::kUnreachable,
            absl::StrCat("no route to ", address.host, "; check the address and the network"),
            true};
  }
  if (says("Too many open files")) {
    return {WorkerStatus::kUnreachable, "profctl is out of descriptors; raise `ulimit -Hn`", true,
            true};
  }
  if (says("timed out") || says("timeout")) {
    return {WorkerStatus::kTimeout, "connecting timed out; check for a firewall in between"};
  }
  if (says("proxy")) {
    return {WorkerStatus::kUnreachable, absl::StrCat("the proxy failed: ", Quote(error)), true};
  }
  if (says("http1")) return WrongProtocol("it looks like an HTTP/1 server");
  return ExplainClosing(address);
}

}  // namespace

absl::Status RefusedHere(std::string_view message) {
  absl::Status error = absl::PermissionDeniedError(message);
  error.SetPayload(kRefusedHerePayload, absl::Cord());
  return error;
}

// Such a server may also close the connection without a word, or its reset may overtake its words.
bool MayLackTls(const absl::Status& error) {
  static constexpr std::array kClosed = {"closed", "reset", "Broken pipe", "End of TCP stream",
                                         "Handshake read failed"};
  const auto says = [&error](std::string_view words) {
    return absl::StrContainsIgnoreCase(error.message(), words);
  };
  return absl::IsUnavailable(error) && !says(rpc::kLimitRefusal) &&
         (AnsweredInPlainText(error) || std::ranges::any_of(kClosed, says));
}

Failure ExplainFailure(const absl::Status& failed, const rpc::Address& address,
                       const Targets& targets) {
  if (failed.GetPayload(kRefusedHerePayload)) return Unauthenticated(std::string(failed.message()));
  const absl::Status error = WithoutToken(failed, targets.connect.token);
  switch (error.code()) {
    case absl::StatusCode::kUnavailable:
      return ExplainUnavailable(error, address, targets.connect);
    case absl::StatusCode::kDeadlineExceeded:
      return {WorkerStatus::kTimeout,
              absl::StrCat("timed out after ", FormatDuration(targets.timeout_ns),
                           "; the process may be stopped, overloaded or at its `ulimit -n`, or a "
                           "firewall may drop the packets. --timeout waits longer")};
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kPermissionDenied:
      return ExplainRefusal(error, targets.connect);
    case absl::StatusCode::kAlreadyExists:
      return {WorkerStatus::kBusy, absl::StrCat(Quote(error), "; try again after that")};
    case absl::StatusCode::kResourceExhausted:
      return ExplainExhaustion(error);
    case absl::StatusCode::kUnimplemented:
      return WrongProtocol(
          "it is a gRPC server without the service profctl.v1.Profiler; if it is TensorFlow's or "
          "JAX's profiler server, only `profctl capture` can use it, as host:port");
    case absl::StatusCode::kNotFound:
      return {WorkerStatus::kLost,
              "the worker has no capture: `profctl start` begins one, and a dump or a restart of "
              "the worker ends it"};
    case absl::StatusCode::kCancelled:
      return {WorkerStatus::kLost, "the worker closed its server; check that the job is running"};
    default:
      return {WorkerStatus::kIncompatible,
              absl::StrCat("the worker could not serve the request (", Quote(error),
                           "); check that it runs a profctl agent of a matching version")};
  }
}

}  // namespace profctl::client
