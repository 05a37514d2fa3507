// Follows findings from one verdict to the next, and says when one begins and ends. A verdict on a
// second of steps can be a hiccup's, so a finding must last. It reads no clock. Not thread-safe.

#ifndef PROFCTL_CLIENT_WATCH_INCIDENTS_H_
#define PROFCTL_CLIENT_WATCH_INCIDENTS_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "analysis/summary/summary.h"

namespace profctl::client::watch {

struct Incident {
  // Its share of a step, and 1 for a hang.
  double cost() const;

  uint64_t id = 0;  // From 1, and 0 until it has begun.
  // The last verdict that had it.
  std::shared_ptr<const analysis::Summary> summary;
  const analysis::Finding* finding = nullptr;
  int64_t since_ns = 0;
  int64_t seen_ns = 0;
};

class Incidents {
 public:
  struct Changes {
    std::vector<Incident> ended;
    std::vector<Incident> begun;
  };

  Changes Update(const std::shared_ptr<const analysis::Summary>& summary, int64_t now_ns);

  // It also has those that have yet to begin.
  std::span<const Incident> all() const { return incidents_; }

 private:
  std::vector<Incident> incidents_;
  uint64_t last_id_ = 0;
};

}  // namespace profctl::client::watch

#endif  // PROFCTL_CLIENT_WATCH_INCIDENTS_H_
