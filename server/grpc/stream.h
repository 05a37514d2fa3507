// One call on a connection: reads its headers and its requests as gRPC's protocol has them
// (https://github.com/grpc/grpc/blob/master/doc/PROTOCOL-HTTP2.md). Not thread-safe.

#ifndef PROFCTL_SERVER_GRPC_STREAM_H_
#define PROFCTL_SERVER_GRPC_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "server/grpc/dispatcher.h"
#include "server/grpc/reply.h"

namespace profctl::server {

// Decides on each call but a health check. `path` is empty for an unknown method, and
// `authorization` for a call without one.
using Admit = std::function<absl::Status(std::string_view path, std::string_view authorization)>;

class Stream {
 public:
  explicit Stream(Dispatcher& dispatcher) : dispatcher_(dispatcher) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  // Cancels the call.
  ~Stream();

  void AddHeader(std::string_view name, std::string_view value);
  void EndHeaders(const Admit& admit);
  // Takes bytes off `data`, of one request at most. Returns whether a request began.
  bool TakeData(std::string_view& data);
  void EndRequests();

  // Null until the headers have ended.
  Reply* reply() const { return reply_.get(); }
  bool is_grpc() const { return is_grpc_; }
  size_t metadata_bytes() const { return metadata_bytes_; }
  // The length of a request that has begun to arrive and has not been dispatched.
  size_t promised_bytes() const { return length_.value_or(0); }
  // The answers to a stream of requests that the client has yet to take.
  size_t unread_answer_bytes() const;

 private:
  absl::Status Check(const Admit& admit) const;
  void ReadPrefix();
  void Dispatch();
  void Finish(absl::Status status);

  Dispatcher& dispatcher_;
  const Method* method_ = nullptr;  // Null too once no more requests are wanted.
  bool is_grpc_ = false;
  size_t metadata_bytes_ = 0;
  std::string authorization_;
  std::optional<int64_t> deadline_ns_;
  std::string received_;  // Of the prefix while `length_` is unknown, then of the request.
  std::optional<uint32_t> length_;
  std::shared_ptr<Reply> reply_;
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_GRPC_STREAM_H_
