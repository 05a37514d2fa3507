// What each rank of a simulated job does in every step, before noise and faults.

#ifndef PROFCTL_TESTS_SUPPORT_JOB_PLAN_H_
#define PROFCTL_TESTS_SUPPORT_JOB_PLAN_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/job_spec.h"
#include "trace/model/event.h"

namespace profctl::testing {

inline constexpr int kStages = 4;
inline constexpr int64_t kFillerNs = 250;

struct Action {
  enum class Type : uint8_t {
    kBegin,
    kEnd,
    kWork,         // `name` is the span that it is directly inside.
    kRead,         // The same, but blocked.
    kFill,         // The filler spans.
    kCommunicate,  // A blocking collective, send or receive.
    kLaunch,       // Starts a bucket's all-reduce, and goes on.
    kAwait,        // Blocks until the last bucket is done.
  };

  Type type = Type::kWork;
  trace::Name name;
  double ns = 0;       // Of work, or of the transfer.
  int channel = -1;    // An index into JobPlan::channels.
  int occurrence = 0;  // Which of the channel's occurrences in this step.
};

// A group, or one direction between two ranks.
struct Channel {
  std::string group;
  std::vector<int> ranks;  // For a pair, the sender and then the receiver.
  bool pair = false;
  int occurrences = 0;  // In each step.
};

struct RankPlan {
  std::string role;
  int replica = 0;  // Ranks with the same number work on the same inputs.
  std::vector<Action> actions;
};

struct JobPlan {
  std::vector<RankPlan> ranks;
  std::vector<Channel> channels;
  int replicas = 0;
  bool buffered_sends = false;  // A send does not wait for its receiver.
};

// `spec` has its step_ns, and a number of ranks that suits its topology.
JobPlan PlanJob(const JobSpec& spec);

}  // namespace profctl::testing

#endif  // PROFCTL_TESTS_SUPPORT_JOB_PLAN_H_
