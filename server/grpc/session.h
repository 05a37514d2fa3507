// The server's end of a gRPC connection, as a translation of bytes that touches no socket.
//
// nghttp2 does the HTTP/2. gRPC's own library is not used in a worker, because it aborts the
// process when it cannot have memory or a thread. Not thread-safe.

#ifndef PROFCTL_SERVER_GRPC_SESSION_H_
#define PROFCTL_SERVER_GRPC_SESSION_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "server/grpc/dispatcher.h"
#include "server/grpc/stream.h"

struct nghttp2_session;

namespace profctl::server {

class Session {
 public:
  Session(Dispatcher& dispatcher, Admit admit);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // Takes what the client sent, and returns its cost in points.
  int64_t Receive(std::string_view bytes);
  // Appends what is to be sent, until `out` has about `enough` bytes.
  void Send(std::string& out, size_t enough);

  void Ping();
  // Ends every call. If `limit` is set, it tells the client that it has exceeded that limit.
  void End(std::string_view limit = {});

  // Only what Send still gives is worth sending.
  bool over() const;
  // The client has sent its settings, which ends the handshake.
  bool established() const { return established_; }
  bool has_calls() const { return !calls_.empty(); }

 private:
  struct Callbacks;
  struct OpenCall {
    enum class Stage : uint8_t { kSilent, kResponding, kReset };

    explicit OpenCall(Dispatcher& dispatcher) : stream(dispatcher) {}

    Stream stream;
    Stage stage = Stage::kSilent;
  };

  OpenCall* Find(int32_t id);
  void Advance(int32_t id, OpenCall& call);
  // The name of a limit on memory that the calls together are past, if any.
  std::string_view ExceededLimit() const;

  Dispatcher& dispatcher_;
  const Admit admit_;
  std::map<int32_t, OpenCall> calls_;  // By stream id.
  std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)> http2_;
  int64_t points_ = 0;
  size_t header_block_bytes_ = 0;
  std::string_view exceeded_limit_;
  bool established_ = false;
  bool ended_ = false;
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_GRPC_SESSION_H_
