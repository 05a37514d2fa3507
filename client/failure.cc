#include "client/failure.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "trace/text.h"

namespace profctl::client {
namespace {

using trace::WorkerStatus;

constexpr size_t kMaxQuotedBytes = 300;

std::string Quote(const absl::Status& error) {
  return trace::ToValidUtf8(error.message().substr(0, kMaxQuotedBytes));
}

Failure WrongProtocol(std::string_view evidence) {
  return {WorkerStatus::kIncompatible,
          absl::StrCat("this port speaks another protocol than a profctl agent's (", evidence,
                       "); check the port number")};
}

// gRPC has one code for every failure to connect, and gives the cause only in words.
Failure ExplainUnavailable(const absl::Status& error, const rpc::Address& address) {
  const auto says = [&error](std::string_view words) {
    return absl::StrContainsIgnoreCase(error.message(), words);
  };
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
    return {WorkerStatus::kUnreachable, "profctl is out of descriptors; raise `ulimit -n`", true};
  }
  if (says("timed out") || says("timeout")) {
    return {WorkerStatus::kTimeout, "connecting timed out; check for a firewall in between"};
  }
  if (says("proxy")) {
    return {WorkerStatus::kUnreachable, absl::StrCat("the proxy failed: ", Quote(error)), true};
  }
  if (says("http1")) return WrongProtocol("it looks like an HTTP/1 server");
  return WrongProtocol("it took the connection, then closed it or sent something other than gRPC");
}

}  // namespace

Failure ExplainFailure(const absl::Status& error, const rpc::Address& address,
                       const Targets& targets) {
  switch (error.code()) {
    case absl::StatusCode::kUnavailable:
      return ExplainUnavailable(error, address);
    case absl::StatusCode::kDeadlineExceeded:
      return {WorkerStatus::kTimeout,
              absl::StrCat("timed out after ", trace::FormatDuration(targets.timeout_ns),
                           "; the process may be stopped or overloaded, or a firewall may drop "
                           "the packets. --timeout waits longer")};
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kPermissionDenied:
      return {WorkerStatus::kUnauthenticated,
              absl::StrCat(targets.connect.token.empty() ? "the worker requires a token"
                                                         : "the worker rejected the token",
                           "; set PROFCTL_TOKEN or PROFCTL_TOKEN_FILE as the worker has it")};
    case absl::StatusCode::kAlreadyExists:
      return {WorkerStatus::kBusy, absl::StrCat(Quote(error), "; try again after that")};
    case absl::StatusCode::kResourceExhausted:
      return {WorkerStatus::kBusy,
              absl::StrCat("the worker is overloaded (", Quote(error), "); try again later")};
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
