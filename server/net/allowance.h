// Token buckets, which hold clients to the rates in server/net/limits.h. Not thread-safe.

#ifndef PROFCTL_SERVER_NET_ALLOWANCE_H_
#define PROFCTL_SERVER_NET_ALLOWANCE_H_

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/hash/hash.h"
#include "server/net/limits.h"

namespace profctl::server {

// It may be overdrawn, since a cost is known only afterwards, and is then spent for that much
// longer.
class Allowance {
 public:
  explicit Allowance(Rate rate)
      : point_ns_(1'000'000'000 / rate.per_second), burst_ns_(rate.burst * point_ns_) {}

  bool IsSpent(int64_t now_ns) const { return full_ns_ - now_ns >= burst_ns_; }

  // Negative points are given back.
  void Spend(int64_t points, int64_t now_ns) {
    full_ns_ = std::max(full_ns_, now_ns) + (points * point_ns_);
  }

 private:
  int64_t point_ns_;
  int64_t burst_ns_;
  int64_t full_ns_ = 0;  // When it is full again.
};

// One allowance for everybody, and a smaller one for each address, so that no address can spend the
// former. Addresses share a fixed table by their hash, so that many cannot make it grow.
class SharedAllowance {
 public:
  SharedAllowance(Rate all, Rate each) : all_(all), each_(kSlots, Allowance(each)) {}

  bool IsSpent(int64_t now_ns) const { return all_.IsSpent(now_ns); }
  bool IsSpentBy(std::string_view address, int64_t now_ns) const {
    return each_[absl::HashOf(address) % kSlots].IsSpent(now_ns);
  }

  void Spend(std::string_view address, int64_t points, int64_t now_ns) {
    all_.Spend(points, now_ns);
    each_[absl::HashOf(address) % kSlots].Spend(points, now_ns);
  }

 private:
  static constexpr size_t kSlots = 1024;

  Allowance all_;
  std::vector<Allowance> each_;
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_ALLOWANCE_H_
