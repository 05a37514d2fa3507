// Decides when a snapshot is due, from workers' answers alone. It reads no clock and makes no call.
//
//   Triggers triggers(options, now_ns);
//   if (std::optional<Alarm> alarm = triggers.Check(readings, now_ns)) {
//     ...  // Take the snapshot.
//     triggers.Acknowledge(*alarm, later_ns);
//   }
//
// Not thread-safe.

#ifndef PROFCTL_CLIENT_WATCH_TRIGGERS_H_
#define PROFCTL_CLIENT_WATCH_TRIGGERS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "client/watch/reading.h"

namespace profctl::client::watch {

// With a factor, a slow step must also exceed the usual time by this much, so that the scheduler's
// jitter raises no alarm.
inline constexpr int64_t kJitterNs = 20'000'000;
// How long a slow step is given to end, so that its spans are whole.
inline constexpr int64_t kStepGraceNs = 2'000'000'000;

// A value of 0 switches its trigger off.
struct TriggerOptions {
  double slow_factor = 0;
  int64_t slow_ns = 0;
  int64_t stall_ns = 0;

  bool on_slow_step() const { return slow_factor > 0 || slow_ns > 0; }
  bool any() const { return on_slow_step() || stall_ns > 0; }
};

struct Alarm {
  enum class Kind : uint8_t { kSlowStep, kStall };

  Kind kind = Kind::kSlowStep;
  std::string reason;
  int64_t since_ns = 0;  // The snapshot must reach back to here.
  bool ongoing = false;
  // The worker in the reason, its usual step, and the least that is too long for one.
  uint64_t instance_id = 0;
  int64_t usual_ns = 0;
  int64_t limit_ns = 0;
};

class Triggers {
 public:
  Triggers(const TriggerOptions& options, int64_t now_ns);

  // Must see every answer. With `last_chance`, it waits for no step to end.
  std::optional<Alarm> Check(Readings readings, int64_t now_ns, bool last_chance = false);

  // The alarm was dealt with by `now_ns`, so its cause raises no other.
  void Acknowledge(const Alarm& alarm, int64_t now_ns);

  // The slow steps so far were the job's routine.
  void Dismiss() { pending_.reset(); }

  // Steps that went by unchecked, because a worker took more between two answers than it keeps.
  uint64_t missed_steps() const { return missed_steps_; }

 private:
  // Times are converted to our clock once, when they are first seen, since clocks drift apart
  // during a long hang.
  struct History {
    int64_t asked_ns = 0;
    int64_t heard_ns = 0;
    uint64_t steps_entered = 0;
    int64_t step_number = 0;
    int64_t step_began_ns = 0;
    bool in_slow_step = false;
    std::optional<int64_t> moved_ns;  // At the earliest.
    int64_t moved_by_ns = 0;
    uint64_t check = 0;  // The number of the last Check that saw this worker.
  };

  struct Step {
    std::optional<int64_t> number;
    int64_t began_ns = 0;
    int64_t ns = 0;
    bool running = false;
  };

  struct Pending {
    Alarm alarm;
    int64_t noticed_ns = 0;
    int64_t longest_ns = 0;
  };

  void TakeSteps(const Reading& reading, History& history);
  // Returns whether the step is slow and has not been reported yet.
  bool CheckStep(const Reading& reading, const Step& step, std::span<const int64_t> earlier_ns);
  std::optional<Alarm> FindStall(const Reading& reading, const History& history) const;

  const TriggerOptions options_;
  absl::flat_hash_map<uint64_t, History> histories_;  // By instance, so a restart has none.
  std::optional<Pending> pending_;
  uint64_t checks_ = 0;
  uint64_t missed_steps_ = 0;
  // A step raises no alarm if it began before the first of these, or was slow before the second.
  int64_t began_before_ns_;
  int64_t slow_before_ns_;
  std::optional<int64_t> stall_acknowledged_ns_;
};

}  // namespace profctl::client::watch

#endif  // PROFCTL_CLIENT_WATCH_TRIGGERS_H_
