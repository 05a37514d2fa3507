#include "tests/support/job_run.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/support/rng.h"

namespace profctl::testing {
namespace {

using analysis::Cause;
using trace::Kind;
using Type = Action::Type;

constexpr int64_t kFirstStepNumber = 1000;
constexpr int64_t kBetweenStepsNs = 5'000;
constexpr int64_t kSamplePeriodNs = 1'000'000'000 / 99;
constexpr int64_t kBlockBytes = 4 << 20;
constexpr double kPausedShare = 0.6;  // Of the steps, in a job with collector pauses.

// The next value of a series with a deviation of 1 that remembers about five steps.
double Drift(double last, Rng rng) { return 0.8 * last + 0.6 * rng.Normal(); }

class Run {
 public:
  Run(const JobSpec& spec, const JobPlan& plan, const std::vector<PlantedFault>& faults,
      bool fault_free, JobRecorder* recorder)
      : spec_(spec),
        plan_(plan),
        faults_(faults),
        fault_free_(fault_free),
        recorder_(recorder),
        rng_(spec.seed),
        noise_(spec.noise ? 1 : 0),
        step_ns_(static_cast<double>(spec.step_ns)),
        ranks_(spec.ranks),
        occurrences_(plan.channels.size()),
        slowdowns_(plan.channels.size(), 1) {
    for (const auto& [fault, cause] : faults) {
      if (fault.kind == FaultKind::kLink && !fault_free) SlowLink(fault);
    }
  }

  RunResult Play() {
    RunResult result;
    for (step_ = 0; step_ <= spec_.steps + 1; ++step_) {
      StartStep();
      for (bool busy = true; busy;) {
        busy = false;
        for (int rank = 0; rank < spec_.ranks; ++rank) busy |= !Continue(rank);
      }
      int64_t last_start_ns = 0;
      int64_t first_end_ns = std::numeric_limits<int64_t>::max();
      for (const Rank& rank : ranks_) {
        last_start_ns = std::max(last_start_ns, rank.start_ns);
        first_end_ns = std::min(first_end_ns, rank.now_ns);
        if (whole()) result.mean_step_ns += static_cast<double>(rank.now_ns - rank.start_ns);
      }
      const int64_t middle_ns = (last_start_ns + first_end_ns) / 2;
      if (step_ == 0) result.from_ns = std::min(middle_ns, first_end_ns);
      result.to_ns = std::max(middle_ns, last_start_ns);
      if (recorder_ != nullptr && step_ <= spec_.steps) recorder_->Advance(first_end_ns);
    }
    result.mean_step_ns /= std::max(1.0, static_cast<double>(spec_.steps) * spec_.ranks);
    result.paused.assign(paused_.begin(), paused_.end());
    return result;
  }

 private:
  // Time that a fault or a hiccup adds before one action.
  struct Delay {
    size_t action;
    double ns;
    Cause cause;
  };
  struct Rank {
    int64_t now_ns = 0;
    int64_t start_ns = 0;  // Of this step.
    size_t next = 0;       // An index into its actions.
    bool arrived = false;  // At that action's occurrence.
    bool dropping = false;
    double drift = 0;
    double pace = 1;
    double load = 1;  // Of its matmuls.
    Rng rng{0};
    std::vector<Delay> delays;
    std::vector<std::pair<const Action*, int64_t>> launches;
    int64_t unsampled_ns = 0;
    int64_t blocks = 0;
  };
  struct Occurrence {
    size_t arrived = 0;
    int64_t last_ns = 0;
    int64_t sent_ns = -1;
  };

  bool whole() const { return step_ >= 1 && step_ <= spec_.steps; }
  bool lanes() const { return spec_.topology == Topology::kPytorch; }

  void SlowLink(const Fault& fault) {
    const std::vector<Action>& actions = plan_.ranks[fault.ranks[0]].actions;
    double transfer_ns = 0;
    for (const Action& action : actions) transfer_ns += action.channel >= 0 ? action.ns : 0;
    for (const Action& action : actions) {
      if (action.channel >= 0) slowdowns_[action.channel] = 1 + fault.size * step_ns_ / transfer_ns;
    }
  }

  void StartStep() {
    for (size_t i = 0; i < occurrences_.size(); ++i) {
      occurrences_[i].assign(plan_.channels[i].occurrences, {});
    }
    drift_ = Drift(drift_, rng_.For("drift").For(step_));
    const Rng speeds = rng_.For("speed");
    for (int index = 0; index < spec_.ranks; ++index) {
      Rank& rank = ranks_[index];
      rank.rng = speeds.For(index).For(step_);
      rank.drift = Drift(rank.drift, rank.rng);
      rank.pace =
          1 + noise_ * (0.01 * speeds.For(index).Normal() + 0.015 * drift_ + 0.007 * rank.drift);
      rank.next = 0;
      rank.delays.clear();
      rank.launches.clear();
      if (const Rng hiccup = rank.rng.For("hiccup"); spec_.noise && hiccup.Below(100) == 0) {
        const double share = std::min(0.005 / std::sqrt(1 - hiccup.For(1).Uniform()), 0.1);
        DelayAnywhere(index, share * step_ns_, Cause::kPreempted, hiccup.For(2));
      }
      if (!lanes()) rank.now_ns += kBetweenStepsNs;
      rank.start_ns = rank.now_ns;
      rank.dropping = false;
      Record(index, lanes() ? kStepLane : kThread, Mark::Type::kBegin, rank.now_ns,
             {Kind::kStep, trace::kStepName}, {{trace::kStepArg, kFirstStepNumber + step_}});
      rank.dropping = index == spec_.dropping_rank && step_ % 4 != 0;
    }
    for (const PlantedFault& planted : faults_) Plant(planted);
  }

  void Plant(const PlantedFault& planted) {
    const Fault& fault = planted.fault;
    if (fault.kind == FaultKind::kUneven) return VaryLoads(fault.size);
    if (fault_free_ || fault.kind == FaultKind::kLink) return;
    const Rng rng = rng_.For("fault").For(step_);
    double ns = fault.size * step_ns_;
    if (fault.kind == FaultKind::kGc) {
      if (rng.Uniform() >= kPausedShare) return;
      const int rank = fault.ranks[rng.For(1).Below(fault.ranks.size())];
      ns *= (1 + noise_ * 0.15 * rng.For(2).Normal()) / kPausedShare;
      DelayAnywhere(rank, ns, Cause::kGc, rng.For(3));
      if (whole()) paused_.insert(rank);
      return;
    }
    if (fault.kind == FaultKind::kStall) {
      const Rng stalls = rng_.For("stall");
      const int first = 1 + stalls.For(1).Below(spec_.steps);
      const int second = stalls.Below(2) == 0 ? first : 1 + stalls.For(2).Below(spec_.steps);
      if (step_ != first && step_ != second) return;
      ns *= first == second ? spec_.steps : spec_.steps / 2.0;
    }
    for (const int rank : fault.ranks) {
      const double jitter = planted.cause == Cause::kCompute ? 0.03 : 0.1;
      DelayIn(rank, fault.where, ns * (1 + noise_ * jitter * rng.For(rank).Normal()),
              planted.cause);
    }
  }

  void VaryLoads(double deviation) {
    std::vector<double> loads(plan_.replicas);
    const Rng rng = rng_.For("load").For(step_);
    for (size_t i = 0; i < loads.size(); ++i) {
      loads[i] = std::max(0.1, 1 + deviation * rng.For(i).Normal());
    }
    if (fault_free_) {
      std::ranges::sort(loads);
      const double median = (loads[(loads.size() - 1) / 2] + loads[loads.size() / 2]) / 2;
      std::ranges::fill(loads, median);
    }
    for (int rank = 0; rank < spec_.ranks; ++rank) {
      ranks_[rank].load = loads[plan_.ranks[rank].replica];
    }
  }

  // Spreads `ns` over the rank's spans of that name.
  void DelayIn(int rank, std::string_view where, double ns, Cause cause) {
    const std::vector<Action>& actions = plan_.ranks[rank].actions;
    const auto matches = [&](const Action& action) {
      return action.type == Type::kWork && action.name.text == where;
    };
    const auto count = static_cast<double>(std::ranges::count_if(actions, matches));
    for (size_t i = 0; i < actions.size(); ++i) {
      if (matches(actions[i])) ranks_[rank].delays.push_back({i, ns / count, cause});
    }
  }

  void DelayAnywhere(int rank, double ns, Cause cause, Rng rng) {
    const std::vector<Action>& actions = plan_.ranks[rank].actions;
    size_t action = rng.Below(actions.size());
    while (actions[action].type != Type::kWork) action = (action + 1) % actions.size();
    ranks_[rank].delays.push_back({action, ns, cause});
  }

  // Runs a rank until it must wait for another, and says whether it has ended the step.
  bool Continue(int index) {
    Rank& rank = ranks_[index];
    const std::vector<Action>& actions = plan_.ranks[index].actions;
    if (rank.next == actions.size()) return true;
    for (; rank.next < actions.size(); ++rank.next) {
      if (!Do(index, actions[rank.next])) return false;
    }
    rank.dropping = false;
    Record(index, lanes() ? kStepLane : kThread, Mark::Type::kEnd, rank.now_ns);
    return true;
  }

  bool Do(int index, const Action& action) {
    Rank& rank = ranks_[index];
    switch (action.type) {
      case Type::kBegin:
        Record(index, kThread, Mark::Type::kBegin, rank.now_ns, action.name);
        break;
      case Type::kEnd:
        Record(index, kThread, Mark::Type::kEnd, rank.now_ns);
        break;
      case Type::kWork:
      case Type::kRead:
        Work(index, action);
        break;
      case Type::kFill:
        if (recorder_ != nullptr) {
          recorder_->Add(
              index, kThread,
              {.type = Mark::Type::kFill, .ns = rank.now_ns + kFillerNs, .fillers = spec_.fillers});
        }
        rank.now_ns += spec_.fillers * kFillerNs;
        break;
      case Type::kCommunicate:
        return Meet(index, action);
      case Type::kLaunch:
        rank.launches.emplace_back(&action, rank.now_ns);
        Arrive(occurrences_[action.channel][action.occurrence], rank.now_ns);
        break;
      case Type::kAwait:
        return Await(index, action.channel);
    }
    return true;
  }

  void Work(int index, const Action& action) {
    Rank& rank = ranks_[index];
    const std::string_view span = action.name.text;
    for (const Delay& delay : rank.delays) {
      if (delay.action != rank.next) continue;
      const auto ns = static_cast<int64_t>(delay.ns);
      if (delay.cause == Cause::kCompute) {
        Compute(index, ns, kHotFunction);
      } else if (delay.cause == Cause::kGc) {
        Record(index, kThread, Mark::Type::kBegin, rank.now_ns, {Kind::kSpan, "gc"});
        Compute(index, ns, "collect");
        Record(index, kThread, Mark::Type::kEnd, rank.now_ns);
      } else {
        LeaveCpu(index, rank.now_ns + ns,
                 delay.cause == Cause::kBlocked ? trace::kBlockedName : trace::kPreemptedName);
      }
    }
    double ns = action.ns * rank.pace * (1 + noise_ * 0.02 * rank.rng.For(rank.next).Normal());
    if (span.starts_with("matmul")) {
      ns *= rank.load;
      if (spec_.allocations) Allocate(index, /*frees=*/span != "matmul");
    }
    if (action.type == Type::kRead) {
      LeaveCpu(index, rank.now_ns + std::llround(ns), trace::kBlockedName);
    } else {
      Compute(index, std::llround(ns), span);
    }
  }

  void Compute(int index, int64_t ns, std::string_view function) {
    Rank& rank = ranks_[index];
    rank.now_ns += ns;
    if (!spec_.samples || recorder_ == nullptr) return;
    std::string& stack = Stacks()[function];
    if (stack.empty()) stack = absl::StrCat(function, "\ntrain_step\nmain");
    for (rank.unsampled_ns += ns; rank.unsampled_ns >= kSamplePeriodNs;) {
      rank.unsampled_ns -= kSamplePeriodNs;
      Record(index, kThread, Mark::Type::kInstant, rank.now_ns - rank.unsampled_ns,
             {Kind::kSample, stack}, {{trace::kDurationArg, kSamplePeriodNs}});
    }
  }

  // By innermost function. The recorder keeps views of them after the run.
  static std::map<std::string_view, std::string>& Stacks() {
    thread_local std::map<std::string_view, std::string> stacks;
    return stacks;
  }

  // Each matmul keeps a block until its backward pass.
  void Allocate(int index, bool frees) {
    Rank& rank = ranks_[index];
    const int64_t block = frees ? rank.blocks-- : ++rank.blocks;
    Record(index, kThread, Mark::Type::kInstant, rank.now_ns, {Kind::kAllocation, "cpu"},
           {{trace::kBytesArg, frees ? -kBlockBytes : kBlockBytes},
            {trace::kAddressArg, static_cast<uint64_t>(block * kBlockBytes)},
            {trace::kInUseArg, rank.blocks * kBlockBytes}});
  }

  void LeaveCpu(int index, int64_t until_ns, std::string_view why) {
    const int64_t ns = until_ns - ranks_[index].now_ns;
    if (ns <= 0) return;
    ranks_[index].now_ns = until_ns;
    Record(index, kThread, Mark::Type::kAnnotation, until_ns, {Kind::kOffCpu, why},
           {{trace::kDurationArg, ns}});
  }

  static void Arrive(Occurrence& occurrence, int64_t ns) {
    ++occurrence.arrived;
    occurrence.last_ns = std::max(occurrence.last_ns, ns);
  }

  int64_t TransferNs(const Action& action) const {
    const Rng rng = rng_.For("net").For(step_).For(action.channel).For(action.occurrence);
    return std::llround(action.ns * slowdowns_[action.channel] *
                        (1 + noise_ * 0.08 * rng.Normal()));
  }

  // Members do not all learn at once that a collective is done.
  int64_t WakeNs(const Rank& rank) const {
    return spec_.noise ? rank.rng.For(rank.next).Below(20'000) : 0;
  }

  bool Meet(int index, const Action& action) {
    Rank& rank = ranks_[index];
    const Channel& channel = plan_.channels[action.channel];
    Occurrence& occurrence = occurrences_[action.channel][action.occurrence];
    if (!std::exchange(rank.arrived, true)) {
      Arrive(occurrence, rank.now_ns);
      if (channel.pair && channel.ranks[0] == index) occurrence.sent_ns = rank.now_ns;
    }
    const bool buffered = channel.pair && plan_.buffered_sends;
    if (buffered ? occurrence.sent_ns < 0 : occurrence.arrived < channel.ranks.size()) return false;
    rank.arrived = false;
    const int64_t done_ns =
        (buffered ? occurrence.sent_ns : occurrence.last_ns) + TransferNs(action);
    BeginCollective(index, action, kThread, rank.now_ns);
    LeaveCpu(index, std::max(done_ns, rank.now_ns) + WakeNs(rank), trace::kBlockedName);
    Record(index, kThread, Mark::Type::kEnd, rank.now_ns);
    return true;
  }

  // The backend takes the buckets one after another.
  bool Await(int index, int channel) {
    Rank& rank = ranks_[index];
    if (occurrences_[channel].back().arrived < plan_.channels[channel].ranks.size()) return false;
    int64_t done_ns = 0;
    for (const auto& [action, launch_ns] : rank.launches) {
      BeginCollective(index, *action, kCollectiveLane, std::max(launch_ns, done_ns),
                      std::max<int64_t>(done_ns - launch_ns, 0));
      done_ns = std::max(occurrences_[channel][action->occurrence].last_ns, done_ns) +
                TransferNs(*action);
      Record(index, kCollectiveLane, Mark::Type::kEnd, done_ns);
    }
    LeaveCpu(index, done_ns + WakeNs(rank), trace::kBlockedName);
    return true;
  }

  void BeginCollective(int index, const Action& action, TrackIndex track, int64_t ns,
                       int64_t queued_ns = 0) {
    const Channel& channel = plan_.channels[action.channel];
    const trace::Arg group{trace::kGroupArg, std::string_view(channel.group)};
    const trace::Arg sequence{trace::kSequenceArg,
                              (kFirstStepNumber + step_) * channel.occurrences + action.occurrence};
    const auto begin = [&](std::initializer_list<trace::Arg> args) {
      Record(index, track, Mark::Type::kBegin, ns, action.name, args);
    };
    if (action.name.kind != Kind::kCollective) {
      begin({});
    } else if (channel.pair) {
      const int64_t peer = channel.ranks[channel.ranks[0] == index ? 1 : 0];
      begin({group, sequence, {trace::kPeerArg, peer}});
    } else if (action.type == Type::kLaunch) {
      begin({group,
             sequence,
             {"group_size", int64_t{spec_.ranks}},
             {"queued_ns", queued_ns},
             {"async", true}});
    } else {
      begin({group, sequence});
    }
  }

  void Record(int index, TrackIndex track, Mark::Type type, int64_t ns, trace::Name name = {},
              std::initializer_list<trace::Arg> args = {}) {
    if (recorder_ == nullptr) return;
    if (ranks_[index].dropping) {
      if (type == Mark::Type::kBegin || type == Mark::Type::kInstant)
        recorder_->CountDropped(index);
      return;
    }
    Mark mark{type, ns, name};
    for (const trace::Arg& arg : args) trace::AppendArg(mark.args, arg);
    recorder_->Add(index, track, std::move(mark));
  }

  const JobSpec& spec_;
  const JobPlan& plan_;
  const std::vector<PlantedFault>& faults_;
  const bool fault_free_;
  JobRecorder* const recorder_;
  const Rng rng_;
  const double noise_;
  const double step_ns_;
  int step_ = 0;
  double drift_ = 0;
  std::vector<Rank> ranks_;
  std::vector<std::vector<Occurrence>> occurrences_;  // By channel, in this step.
  std::vector<double> slowdowns_;                     // By channel.
  std::set<int> paused_;
};

}  // namespace

RunResult RunJob(const JobSpec& spec, const JobPlan& plan, const std::vector<PlantedFault>& faults,
                 bool fault_free, JobRecorder* recorder) {
  return Run(spec, plan, faults, fault_free, recorder).Play();
}

}  // namespace profctl::testing
