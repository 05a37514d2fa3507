#include "server/grpc/stream.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/system_clock.h"
#include "rpc/token.h"
#include "server/grpc/limits.h"

namespace profctl::server {
namespace {

// What HTTP/2 adds to the size of each header.
constexpr size_t kHeaderOverheadBytes = 32;

// A timeout that is malformed, or too long to count in nanoseconds, is none.
std::optional<int64_t> ParseDeadline(std::string_view timeout) {
  constexpr std::string_view kUnits = "HMSmun";
  constexpr double kUnitNs[] = {3600e9, 60e9, 1e9, 1e6, 1e3, 1};
  constexpr double kLongestNs = 1e18;
  const size_t unit = timeout.empty() ? std::string_view::npos : kUnits.find(timeout.back());
  uint32_t count = 0;
  if (unit == std::string_view::npos ||
      !absl::SimpleAtoi(timeout.substr(0, timeout.size() - 1), &count) ||
      count * kUnitNs[unit] > kLongestNs) {
    return std::nullopt;
  }
  return MonotonicNs() + static_cast<int64_t>(count * kUnitNs[unit]);
}

}  // namespace

Stream::~Stream() {
  if (reply_ != nullptr) reply_->Cancel();
}

void Stream::AddHeader(std::string_view name, std::string_view value) {
  metadata_bytes_ += name.size() + value.size() + kHeaderOverheadBytes;
  if (reply_ != nullptr || metadata_bytes_ > kMaxMetadataBytes) return;
  if (name == ":path") method_ = dispatcher_.Find(value);
  if (name == "content-type") is_grpc_ = value.starts_with("application/grpc");
  if (name == "grpc-timeout") deadline_ns_ = ParseDeadline(value);
  if (name == rpc::kAuthorizationKey) authorization_ = value;
}

absl::Status Stream::Check(const Admit& admit) const {
  if (metadata_bytes_ > kMaxMetadataBytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the metadata is over ", kMaxMetadataBytes, " bytes"));
  }
  if (!is_grpc_) return absl::InvalidArgumentError("this port speaks only gRPC");
  if (method_ == nullptr || !method_->is_health_check) {
    RETURN_IF_ERROR(admit(method_ != nullptr ? method_->path : "", authorization_));
  }
  return method_ != nullptr ? absl::OkStatus() : absl::UnimplementedError("unknown method");
}

void Stream::EndHeaders(const Admit& admit) {
  if (reply_ != nullptr) return;  // These were trailers.
  absl::Status status = Check(admit);
  authorization_ = std::string();
  reply_ = status.ok() ? dispatcher_.MakeReply(*method_, deadline_ns_)
                       : std::make_shared<Reply>(std::nullopt, nullptr);
  if (!status.ok()) Finish(std::move(status));
}

bool Stream::TakeData(std::string_view& data) {
  if (method_ != nullptr && length_ == received_.size()) {
    Finish(absl::InternalError("this method takes one request"));
  }
  if (method_ == nullptr) {
    data = {};
    return false;
  }
  const size_t size =
      std::min(length_.value_or(kMessagePrefixBytes) - received_.size(), data.size());
  received_.append(data.substr(0, size));
  data.remove_prefix(size);
  const bool begins = !length_ && received_.size() == kMessagePrefixBytes;
  if (begins) ReadPrefix();
  if (length_ == received_.size() && method_->kind == Method::Kind::kEachRequest) Dispatch();
  return begins;
}

size_t Stream::unread_answer_bytes() const {
  const bool answers = reply_ != nullptr && method_ != nullptr;
  return answers ? reply_->state().unsent_bytes : 0;
}

void Stream::ReadPrefix() {
  uint32_t length = 0;
  std::memcpy(&length, received_.data() + 1, sizeof length);
  length = ntohl(length);
  if (received_[0] != 0) {
    // Unpacking could take any amount of memory.
    Finish(absl::UnimplementedError("compressed requests are not accepted"));
  } else if (length > kMaxRequestBytes) {
    Finish(absl::ResourceExhaustedError(
        absl::StrCat("the request is over ", kMaxRequestBytes, " bytes")));
  } else {
    received_.clear();
    length_ = length;
  }
}

void Stream::EndRequests() {
  if (method_ == nullptr) return;
  if (method_->kind == Method::Kind::kEachRequest && !length_ && received_.empty()) {
    Finish(absl::OkStatus());
  } else if (length_ == received_.size()) {
    Dispatch();
  } else {
    Finish(absl::InternalError("the request is missing or cut short"));
  }
  method_ = nullptr;
}

void Stream::Dispatch() {
  length_.reset();
  dispatcher_.Dispatch(*method_, std::exchange(received_, {}), reply_);
  if (reply_->state().status) method_ = nullptr;
}

void Stream::Finish(absl::Status status) {
  reply_->Finish(std::move(status));
  method_ = nullptr;
  length_.reset();
  std::string().swap(received_);
}

}  // namespace profctl::server
