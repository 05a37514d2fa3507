#include "server/net/frame_meter.h"

#include <algorithm>
#include <utility>

#include "server/net/limits.h"

namespace profctl::server {
namespace {

// RFC 9113, sections 4.1, 6 and 7.
constexpr size_t kHeaderBytes = 9;
constexpr uint8_t kData = 0;
constexpr uint8_t kHeaders = 1;
constexpr uint8_t kReset = 3;
constexpr uint8_t kSettings = 4;
constexpr uint8_t kGoAway = 7;
constexpr uint8_t kContinuation = 9;
constexpr uint8_t kPadded = 8;
constexpr uint32_t kEnhanceYourCalm = 11;

constexpr int kPrefixBytes = 5;
constexpr size_t kMaxUnfinishedRequests = size_t{4} * kMaxStreams;

uint32_t ReadNumber(std::string_view bytes) {
  uint32_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

void AppendNumber(uint32_t number, int bytes, std::string& out) {
  while (bytes-- > 0) out.push_back(static_cast<char>(number >> (8 * bytes)));
}

void AppendHeader(size_t length, uint8_t type, std::string& out) {
  AppendNumber(length, 3, out);
  AppendNumber(type, 1, out);
  out.append(5, '\0');  // No flags, and no stream.
}

}  // namespace

size_t FrameMeter::Take(std::string_view bytes, int64_t& points) {
  size_t taken = 0;
  if (left_ == 0) {
    taken = std::min(bytes.size(), kHeaderBytes - header_.size());
    header_.append(bytes.substr(0, taken));
    if (header_.size() < kHeaderBytes) return taken;
    BeginFrame(points);
  }
  std::string_view payload = bytes.substr(taken, left_);
  taken += payload.size();
  if (padding_unknown_ && !payload.empty()) {
    padding_unknown_ = false;
    padding_ = static_cast<uint8_t>(payload.front());
    payload.remove_prefix(1);
    --left_;
  }
  if (is_data_ && left_ > padding_) TakeData(payload.substr(0, left_ - padding_), points);
  left_ -= payload.size();
  return taken;
}

void FrameMeter::BeginFrame(int64_t& points) {
  const std::string_view header = header_;
  const uint32_t type = ReadNumber(header.substr(3, 1));
  left_ = ReadNumber(header.substr(0, 3));
  stream_ = ReadNumber(header.substr(5)) & 0x7fff'ffff;
  is_data_ = type == kData;
  padding_unknown_ = is_data_ && left_ > 0 && (ReadNumber(header.substr(4, 1)) & kPadded) != 0;
  padding_ = 0;
  has_request_ = false;
  points += type == kHeaders ? kCallPoints : kFramePoints;
  // gRPC would skip such a frame and go on, and the lengths seen here would no longer be its own.
  overfull_ |= is_data_ && stream_ > last_stream_;
  if (type == kHeaders) {
    overfull_ |= stream_ % 2 == 0 || stream_ <= last_stream_;
    last_stream_ = stream_;
    header_block_bytes_ = 0;
  }
  if (type == kHeaders || type == kContinuation) header_block_bytes_ += left_;
  overfull_ |= header_block_bytes_ > kMaxHeaderBlockBytes;
  if (type == kReset) unfinished_.erase(stream_);
  header_.clear();
}

void FrameMeter::TakeData(std::string_view data, int64_t& points) {
  Request& request = unfinished_[stream_];
  while (!data.empty()) {
    size_t size = 1;
    if (request.prefix_seen == kPrefixBytes) {
      size = std::min<size_t>(request.length - request.seen, data.size());
      request.seen += size;
    } else if (request.prefix_seen++ > 0) {
      request.length = request.length << 8 | static_cast<uint8_t>(data.front());
    } else if (std::exchange(has_request_, true)) {
      points += kFramePoints;
    }
    data.remove_prefix(size);
    if (request.prefix_seen == kPrefixBytes && request.seen == request.length) request = {};
  }
  if (request.prefix_seen == 0) unfinished_.erase(stream_);
  size_t promised = 0;
  for (const auto& [stream, each] : unfinished_) promised += each.length;
  overfull_ |= promised > kMaxUnfinishedBytes || unfinished_.size() > kMaxUnfinishedRequests;
}

std::string GoAwayFrame(std::string_view reason, bool first) {
  std::string out;
  if (first) AppendHeader(0, kSettings, out);
  AppendHeader(8 + reason.size(), kGoAway, out);
  AppendNumber(0, 4, out);  // The last stream id is 0, so every call ends with `reason`.
  AppendNumber(kEnhanceYourCalm, 4, out);
  return out.append(reason);
}

}  // namespace profctl::server
