// A gRPC method as a row of a table, and the call that its handler answers.
//
//   Method{"/profctl.v1.Profiler/Status", Method::Kind::kUnary,
//          Parsing<v1::StatusRequest>([](const auto& request, Call& call) { ... })}

#ifndef PROFCTL_SERVER_GRPC_METHOD_H_
#define PROFCTL_SERVER_GRPC_METHOD_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status.h"

namespace profctl::server {

// Thread-safe, with one writer at a time.
class Call {
 public:
  virtual ~Call() = default;

  // Sends an encoded message. In a kBlocking method it waits until the client has room. Returns
  // false once the call has ended.
  virtual bool Write(std::string_view message) = 0;
  virtual bool cancelled() const = 0;
  virtual void Cancel() = 0;
  // Until the client's deadline, if it gave one.
  virtual std::optional<int64_t> time_left_ns() const = 0;
};

struct Method {
  using Handler = std::function<absl::Status(std::string_view request, Call&)>;

  // All but kBlocking are answered on the thread that serves every connection, and must not wait.
  enum class Kind : uint8_t {
    kUnary,
    kEachRequest,  // The handler answers each request of a stream.
    kUnending,     // The call stays open after the handler's answer.
    kBlocking,     // The handler has a thread of its own.
  };

  std::string_view path;
  Kind kind;
  Handler handle;
  // Anyone may call it, since a scheduler's probes have neither a token nor TLS.
  bool is_health_check = false;
  // Does what it can of a kBlocking call that fails for want of a thread. It must not wait.
  std::function<void(std::string_view request)> if_no_thread = nullptr;
};

template <typename Request, typename Function>
Method::Handler Parsing(Function handle) {
  return [handle = std::move(handle)](std::string_view bytes, Call& call) -> absl::Status {
    Request request;
    if (!request.ParseFromString(bytes)) return absl::InternalError("the request is malformed");
    return handle(request, call);
  };
}

// Sends a method's one response.
template <typename Response>
absl::Status Answer(Call& call, const Response& response) {
  return call.Write(response.SerializeAsString()) ? absl::OkStatus() : absl::CancelledError();
}

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_GRPC_METHOD_H_
