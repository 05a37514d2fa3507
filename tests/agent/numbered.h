// Spans with consecutive numbers, by which a reader can tell that none is lost or repeated.

#ifndef PROFCTL_TESTS_AGENT_NUMBERED_H_
#define PROFCTL_TESTS_AGENT_NUMBERED_H_

#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "trace/model/event.h"

namespace profctl::testing {

// Each span has these arguments: its number, and a time just before the last one began.
inline constexpr char kNumberArg[] = "n";
inline constexpr char kBeforeArg[] = "before_ns";

class NumberCheck {
 public:
  // No span that began after `whole_from_ns` may be missing. That is on kBeforeArg's clock.
  explicit NumberCheck(int64_t whole_from_ns) : whole_from_ns_(whole_from_ns) {}

  void Add(const trace::EventBatch& batch) {
    constexpr int64_t kToleranceNs = 200'000;  // Spans are timed by ticks.
    for (const trace::Event& event : batch.events) {
      const std::optional<int64_t> number = event.args.Find<int64_t>(kNumberArg);
      if (!number) continue;
      ++spans_;
      const auto last = last_.try_emplace(batch.tracks[event.track].id, -1).first;
      const int64_t skipped = *number - std::exchange(last->second, *number) - 1;
      const bool had_to_be_there =
          event.args.Find<int64_t>(kBeforeArg).value_or(0) > whole_from_ns_ + kToleranceNs;
      if (skipped < 0) ++repeated_;
      if (skipped > 0 && had_to_be_there) ++gaps_;
    }
  }

  uint64_t spans() const { return spans_; }
  uint64_t repeated() const { return repeated_; }
  uint64_t gaps() const { return gaps_; }
  // By track.
  const std::map<uint64_t, int64_t>& last_numbers() const { return last_; }

 private:
  const int64_t whole_from_ns_;
  std::map<uint64_t, int64_t> last_;
  uint64_t spans_ = 0;
  uint64_t repeated_ = 0;
  uint64_t gaps_ = 0;
};

}  // namespace profctl::testing

#endif  // PROFCTL_TESTS_AGENT_NUMBERED_H_
