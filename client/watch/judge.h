// Judges the job that a poller follows, from its workers' step summaries. Not thread-safe.

#ifndef PROFCTL_CLIENT_WATCH_JUDGE_H_
#define PROFCTL_CLIENT_WATCH_JUDGE_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "analysis/summary/summary.h"
#include "client/watch/poller.h"
#include "client/watch/triggers.h"

namespace profctl::client::watch {

// Calls more often than this, beside the polls, would pass a worker's limit on their rate.
inline constexpr int64_t kLeastRoundNs = 100'000'000;

struct Judgement {
  std::shared_ptr<const analysis::Summary> summary;  // It has no tables.
  bool took_stacks = false;
  // One worker that takes steps, with all of its recent step times, or null. It is the same one for
  // as long as that answers.
  const trace::WorkerInfo* pacesetter = nullptr;
  uint64_t pacesetter_id = 0;
};

class Judge {
 public:
  Judgement Run(Poller& poller, const Targets& targets);

 private:
  // The instances whose histories the last verdict needed. The pacesetter is the first.
  std::vector<uint64_t> dated_;
};

// Whether all that raised the alarm were the job's evaluations and checkpoints.
bool IsRoutine(const Alarm& alarm, Poller& poller, const Targets& targets);

}  // namespace profctl::client::watch

#endif  // PROFCTL_CLIENT_WATCH_JUDGE_H_
