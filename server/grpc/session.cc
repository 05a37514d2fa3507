#include "server/grpc/session.h"

#include <nghttp2/nghttp2.h>

#include <new>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "rpc/refusals.h"
#include "server/grpc/limits.h"

namespace profctl::server {
namespace {

constexpr std::string_view kRequestSize = "request size";
// Encoded, it stays below the 8 KiB of metadata that clients accept.
constexpr size_t kMaxStatusMessageBytes = 2000;

std::string_view Text(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

uint8_t* Bytes(std::string_view text) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): nghttp2 only copies them.
  return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
}

// nghttp2 fails these calls only for lack of memory.
void Require(int result) {
  if (result == NGHTTP2_ERR_NOMEM) throw std::bad_alloc();
}

// The headers of one frame. It must not be moved, since they point into it.
class Headers {
 public:
  void AddOpening(bool is_grpc) {
    Add(":status", is_grpc ? "200" : "415");
    Add("content-type", "application/grpc");
    Add("grpc-accept-encoding", "identity");
  }

  void AddStatus(const absl::Status& status) {
    code_ = absl::StrCat(status.raw_code());
    Add("grpc-status", code_);
    for (const char byte : status.message().substr(0, kMaxStatusMessageBytes)) {
      if (absl::ascii_isprint(byte) && byte != '%') {
        message_ += byte;
      } else {
        absl::StrAppend(&message_, "%", absl::Hex(static_cast<uint8_t>(byte), absl::kZeroPad2));
      }
    }
    if (!message_.empty()) Add("grpc-message", absl::StripAsciiWhitespace(message_));
  }

  const nghttp2_nv* data() const { return fields_.data(); }
  size_t size() const { return fields_.size(); }

 private:
  void Add(std::string_view name, std::string_view value) {
    fields_.push_back({Bytes(name), Bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE});
  }

  std::vector<nghttp2_nv> fields_;
  std::string code_;
  std::string message_;
};

bool EndsStream(const nghttp2_frame& frame) {
  return (frame.hd.type == NGHTTP2_HEADERS || frame.hd.type == NGHTTP2_DATA) &&
         (frame.hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

}  // namespace

struct Session::Callbacks {
  // No exception may pass through nghttp2. A failure here ends the connection.
  template <typename Function>
  static int Run(void* state, const Function& function) noexcept {
    Session& session = *static_cast<Session*>(state);
    try {
      function(session);
    } catch (const std::bad_alloc&) {
      session.exceeded_limit_ = "memory";
    }
    return session.exceeded_limit_.empty() || session.ended_ ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
  }

  static int OnBeginFrame(nghttp2_session*, const nghttp2_frame_hd* frame, void* state) {
    return Run(state, [frame](Session& session) {
      session.points_ += frame->type == NGHTTP2_HEADERS ? kCallPoints : kFramePoints;
      if (frame->type != NGHTTP2_CONTINUATION) session.header_block_bytes_ = 0;
      if (frame->type != NGHTTP2_HEADERS && frame->type != NGHTTP2_CONTINUATION) return;
      session.header_block_bytes_ += frame->length;
      if (session.header_block_bytes_ > kMaxHeaderBlockBytes) {
        session.exceeded_limit_ = kRequestSize;
      }
    });
  }

  static int OnBeginHeaders(nghttp2_session*, const nghttp2_frame* frame, void* state) {
    return Run(state, [frame](Session& session) {
      session.calls_.try_emplace(frame->hd.stream_id, session.dispatcher_);
    });
  }

  static int OnHeader(nghttp2_session*, const nghttp2_frame* frame, const uint8_t* name,
                      size_t name_size, const uint8_t* value, size_t value_size, uint8_t /*flags*/,
                      void* state) {
    return Run(state, [&](Session& session) {
      OpenCall* call = session.Find(frame->hd.stream_id);
      if (call == nullptr) return;
      call->stream.AddHeader(Text(name, name_size), Text(value, value_size));
      // One byte of a block can repeat a long header.
      session.points_ += static_cast<int64_t>((name_size + value_size) / kBytesPerPoint);
      if (call->stream.metadata_bytes() > kMaxHeaderBlockBytes) {
        session.exceeded_limit_ = kRequestSize;
      }
    });
  }

  static int OnData(nghttp2_session*, uint8_t /*flags*/, int32_t id, const uint8_t* data,
                    size_t size, void* state) {
    return Run(state, [&](Session& session) {
      OpenCall* call = session.Find(id);
      if (call == nullptr) return;
      // A request at a time, so that a run of short ones with long answers is stopped early.
      for (std::string_view rest = Text(data, size);
           !rest.empty() && session.exceeded_limit_.empty();) {
        session.points_ += call->stream.TakeData(rest) ? kFramePoints : 0;
        session.exceeded_limit_ = session.ExceededLimit();
      }
    });
  }

  static int OnFrame(nghttp2_session*, const nghttp2_frame* frame, void* state) {
    return Run(state, [frame](Session& session) {
      session.established_ = true;
      OpenCall* call = session.Find(frame->hd.stream_id);
      if (call == nullptr) return;
      if (frame->hd.type == NGHTTP2_HEADERS) call->stream.EndHeaders(session.admit_);
      if (EndsStream(*frame)) call->stream.EndRequests();
    });
  }

  // A client that is still sending when its call has ended is told to stop.
  static int OnFrameSent(nghttp2_session* http2, const nghttp2_frame* frame, void* state) {
    return Run(state, [&](Session&) {
      const int32_t id = frame->hd.stream_id;
      if (EndsStream(*frame) && nghttp2_session_get_stream_remote_close(http2, id) == 0) {
        Require(nghttp2_submit_rst_stream(http2, NGHTTP2_FLAG_NONE, id, NGHTTP2_NO_ERROR));
      }
    });
  }

  static int OnClose(nghttp2_session*, int32_t id, uint32_t /*code*/, void* state) {
    return Run(state, [id](Session& session) { session.calls_.erase(id); });
  }

  static nghttp2_ssize ReadReply(nghttp2_session* http2, int32_t id, uint8_t* out, size_t room,
                                 uint32_t* flags, nghttp2_data_source* /*source*/, void* state) {
    nghttp2_ssize result = NGHTTP2_ERR_DEFERRED;
    const int failed = Run(state, [&](Session& session) {
      const OpenCall* call = session.Find(id);
      if (call == nullptr) return;
      Reply& reply = *call->stream.reply();
      const size_t size = reply.Take({reinterpret_cast<char*>(out), room});
      const Reply::State now = reply.state();
      const bool last = now.status && now.unsent_bytes == 0 && !now.cancelled;
      if (size > 0 || last) result = static_cast<nghttp2_ssize>(size);
      if (!last) return;
      *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
      Headers trailers;
      trailers.AddStatus(*now.status);
      Require(nghttp2_submit_trailer(http2, id, trailers.data(), trailers.size()));
    });
    return failed != 0 ? failed : result;
  }

  static nghttp2_session* MakeSession(Session& session) {
    nghttp2_session_callbacks* callbacks = nullptr;
    Require(nghttp2_session_callbacks_new(&callbacks));
    nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, OnBeginFrame);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, OnBeginHeaders);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, OnHeader);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, OnData);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, OnFrame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, OnFrameSent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, OnClose);
    nghttp2_session* http2 = nullptr;
    const int result = nghttp2_session_server_new(&http2, callbacks, &session);
    nghttp2_session_callbacks_del(callbacks);
    Require(result);
    return http2;
  }
};

Session::Session(Dispatcher& dispatcher, Admit admit)
    : dispatcher_(dispatcher),
      admit_(std::move(admit)),
      http2_(Callbacks::MakeSession(*this), nghttp2_session_del) {
  constexpr nghttp2_settings_entry kSettings[] = {
      {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, kMaxStreams},
      {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, kMaxMetadataBytes},
  };
  Require(
      nghttp2_submit_settings(http2_.get(), NGHTTP2_FLAG_NONE, kSettings, std::size(kSettings)));
}

Session::OpenCall* Session::Find(int32_t id) {
  const auto found = calls_.find(id);
  return found != calls_.end() ? &found->second : nullptr;
}

std::string_view Session::ExceededLimit() const {
  size_t promised = 0;
  size_t unread = 0;
  for (const auto& [id, call] : calls_) {
    promised += call.stream.promised_bytes();
    unread += call.stream.unread_answer_bytes();
  }
  if (promised > kMaxUnfinishedBytes) return kRequestSize;
  return unread > kMaxUnreadBytes ? "unread replies" : "";
}

int64_t Session::Receive(std::string_view bytes) {
  if (!ended_ && nghttp2_session_mem_recv2(http2_.get(), Bytes(bytes), bytes.size()) < 0) {
    End(exceeded_limit_);
  }
  return std::exchange(points_, 0);
}

void Session::Advance(int32_t id, OpenCall& call) {
  if (call.stream.reply() == nullptr || call.stage == OpenCall::Stage::kReset) return;
  const Reply::State reply = call.stream.reply()->state();
  if (reply.cancelled || call.stream.reply()->time_left_ns().value_or(1) <= -kDeadlineGraceNs) {
    call.stage = OpenCall::Stage::kReset;
    return Require(nghttp2_submit_rst_stream(http2_.get(), NGHTTP2_FLAG_NONE, id, NGHTTP2_CANCEL));
  }
  if (reply.unsent_bytes == 0 && !reply.status) return;
  if (std::exchange(call.stage, OpenCall::Stage::kResponding) == OpenCall::Stage::kResponding) {
    return Require(nghttp2_session_resume_data(http2_.get(), id));
  }
  // A call that ends without a message has its status in its only headers.
  const bool is_empty = reply.unsent_bytes == 0;
  Headers headers;
  headers.AddOpening(call.stream.is_grpc());
  if (is_empty) headers.AddStatus(reply.status.value_or(absl::OkStatus()));
  const nghttp2_data_provider2 messages{.read_callback = Callbacks::ReadReply};
  Require(nghttp2_submit_response2(http2_.get(), id, headers.data(), headers.size(),
                                   is_empty ? nullptr : &messages));
}

void Session::Send(std::string& out, size_t enough) {
  for (auto& [id, call] : calls_) Advance(id, call);
  while (out.size() < enough) {
    const uint8_t* data = nullptr;
    const nghttp2_ssize size = nghttp2_session_mem_send2(http2_.get(), &data);
    if (size < 0) throw std::bad_alloc();
    if (size == 0) break;
    out.append(Text(data, size));
  }
}

void Session::Ping() { Require(nghttp2_submit_ping(http2_.get(), NGHTTP2_FLAG_NONE, nullptr)); }

void Session::End(std::string_view limit) {
  if (std::exchange(ended_, true)) return;
  calls_.clear();
  const std::string reason = limit.empty() ? "" : absl::StrCat(rpc::kLimitRefusal, limit);
  // With 0 as the last stream, a client ends every call with the reason.
  Require(nghttp2_submit_goaway(http2_.get(), NGHTTP2_FLAG_NONE, 0,
                                limit.empty() ? NGHTTP2_NO_ERROR : NGHTTP2_ENHANCE_YOUR_CALM,
                                Bytes(reason), reason.size()));
}

bool Session::over() const { return ended_ || nghttp2_session_want_read(http2_.get()) == 0; }

}  // namespace profctl::server
