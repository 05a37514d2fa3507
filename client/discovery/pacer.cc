#include "client/discovery/pacer.h"

#include <sys/resource.h>

#include <algorithm>

namespace profctl::client {
namespace {

constexpr size_t kMaxFresh = 256;
constexpr rlim_t kMaxOpen = 2048;

// Attempts may take half of the descriptors. The rest are for the workers that have answered.
size_t MaxOpen() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return kMaxOpen;
  return std::clamp<rlim_t>(limit.rlim_cur / 2, 1, kMaxOpen);
}

}  // namespace

Pacer::Slot::Slot(Pacer& pacer, int64_t now_ns) : pacer_(pacer), id_(pacer.next_id_++) {
  ++pacer_.open_;
  pacer_.fresh_.emplace(id_, now_ns);
}

Pacer::Slot::~Slot() {
  --pacer_.open_;
  pacer_.fresh_.erase(id_);
}

Pacer::Pacer() : max_open_(MaxOpen()) {}

bool Pacer::HasRoom(int64_t now_ns) {
  while (!fresh_.empty() && now_ns - fresh_.begin()->second >= kSlowAttemptNs) {
    fresh_.erase(fresh_.begin());
  }
  return fresh_.size() < kMaxFresh && open_ < max_open_;
}

}  // namespace profctl::client
