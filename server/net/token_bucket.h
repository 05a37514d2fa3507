// Token buckets, which hold clients to the rates in server/grpc/limits.h. Not thread-safe.

#ifndef PROFCTL_SERVER_NET_TOKEN_BUCKET_H_
#define PROFCTL_SERVER_NET_TOKEN_BUCKET_H_

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/hash/hash.h"
#include "server/grpc/limits.h"

namespace profctl::server {

// The balance may go negative, since a cost is known only afterwards. The bucket then stays empty
// for that much longer.
class TokenBucket {
 public:
  explicit TokenBucket(Rate rate)
      : point_ns_(1'000'000'000 / rate.per_second), burst_ns_(rate.burst * point_ns_) {}

  bool IsEmpty(int64_t now_ns) const { return full_ns_ - now_ns >= burst_ns_; }

  // Negative points are a refund.
  void Spend(int64_t points, int64_t now_ns) {
    full_ns_ = std::max(full_ns_, now_ns) + (points * point_ns_);
  }

 private:
  int64_t point_ns_;
  int64_t burst_ns_;
  int64_t full_ns_ = 0;  // When the bucket will be full again.
};

// One bucket for all clients, and a smaller one for each address, so that no single address can
// empty the former. Addresses share a fixed table by their hash, so that many cannot make it grow.
class SharedTokenBucket {
 public:
  SharedTokenBucket(Rate all, Rate each) : all_(all), each_(kSlots, TokenBucket(each)) {}

  bool IsEmpty(int64_t now_ns) const { return all_.IsEmpty(now_ns); }
  bool IsEmptyFor(std::string_view address, int64_t now_ns) const {
    return each_[absl::HashOf(address) % kSlots].IsEmpty(now_ns);
  }

  void Spend(std::string_view address, int64_t points, int64_t now_ns) {
    all_.Spend(points, now_ns);
    each_[absl::HashOf(address) % kSlots].Spend(points, now_ns);
  }

 private:
  static constexpr size_t kSlots = 1024;

  TokenBucket all_;
  std::vector<TokenBucket> each_;
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_TOKEN_BUCKET_H_
