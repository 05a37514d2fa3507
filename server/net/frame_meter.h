// Follows the HTTP/2 frames that a client sends, to compute their cost before gRPC does the work,
// and to see how long a request will be. gRPC checks whether they are valid. Not thread-safe.

#ifndef PROFCTL_SERVER_NET_FRAME_METER_H_
#define PROFCTL_SERVER_NET_FRAME_METER_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace profctl::server {

class FrameMeter {
 public:
  // Takes `bytes` up to the end of one frame at most, returns how many that is, and adds to
  // `points`.
  size_t Take(std::string_view bytes, int64_t& points);

  // Whether the requests that have begun to arrive are too large to collect, or cannot be measured.
  bool overfull() const { return overfull_; }

 private:
  // A gRPC message, which has a flag and its length in front.
  struct Request {
    int prefix_seen = 0;
    uint32_t length = 0;
    uint32_t seen = 0;
  };

  void BeginFrame(int64_t& points);
  void TakeData(std::string_view data, int64_t& points);

  static constexpr size_t kPrefaceBytes = 24;

  std::string header_;
  size_t left_ = kPrefaceBytes;  // The bytes left in the frame's payload.
  uint32_t stream_ = 0;
  uint32_t last_stream_ = 0;  // The last stream that the client opened.
  bool is_data_ = false;
  bool has_request_ = false;  // A request has begun in this frame.
  bool padding_unknown_ = false;
  size_t padding_ = 0;
  size_t header_block_bytes_ = 0;
  std::map<uint32_t, Request> unfinished_;  // By stream.
  bool overfull_ = false;
};

// A frame that ends a connection and says why. A server's first frame must be its settings, so with
// `first` those come before it.
std::string GoAwayFrame(std::string_view reason, bool first);

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_FRAME_METER_H_
