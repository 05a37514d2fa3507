#include "analysis/regression/confounders.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <numeric>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace profctl::analysis {
namespace {

// The standard deviation of a steady run's mean step, as a share, where no baselines show it.
// The CPU time of unchanged runs on one virtual machine varies by 1% to 3%.
constexpr double kSameHostSpread = 0.02;
// An assumption: hosts that are sold as one kind may have processors of different generations.
constexpr double kOtherHostSpread = 0.05;
// A larger change is taken for a regression, since one step that happens to be fast must not hide
// it.
constexpr double kMaxSharedCoreSlowdown = 0.25;
// Any worker's preemption can hold up all of them, but among many workers most of it overlaps. So
// only that of the most preempted few is added up.
constexpr size_t kMaxPreemptedWorkers = 4;

// Sampling and process counters run at a fixed, low rate, and cost a step less than this share.
constexpr double kFixedRateOverhead = 0.02;
constexpr std::string_view kFixedRateCategories[] = {"sample", "extended"};

// A pass or a failure, and the runs that it came from.
struct Judgement {
  std::span<const Run> baselines;
  const Run& run;
  const Change& step;
  double limit;
  bool failed;

  // Whether the change would be on the other side of the limit with `bias_ns` taken out of it.
  bool TurnsOn(double bias_ns) const {
    return (step.difference() - bias_ns > limit * step.base) != failed;
  }

  // Whether the outcome changes if runs also differ with this variance, in ns squared.
  bool IsLostIn(double variance) const {
    return JudgeChange(Widen(step, variance), limit) != JudgeChange(step, limit);
  }

  double BaselineMean(absl::FunctionRef<double(const Run&)> value) const {
    double sum = 0;
    for (const Run& baseline : baselines) sum += value(baseline);
    return sum / static_cast<double>(baselines.size());
  }

  bool AllHaveCpuTimes() const {
    const auto known = [](const Run& each) { return !each.preempted_ns.empty(); };
    return known(run) && std::ranges::all_of(baselines, known);
  }
};

// Recording more makes a run slower. That can fail the new run, or in a baseline, pass it.
std::string OtherFlags(const Judgement& judgement) {
  for (const Run& baseline : judgement.baselines) {
    const Run& more = judgement.failed ? judgement.run : baseline;
    const Run& less = judgement.failed ? baseline : judgement.run;
    if (!more.categories || !less.categories) continue;
    std::vector<std::string> extra;
    std::ranges::set_difference(*more.categories, *less.categories, std::back_inserter(extra));
    const bool is_bounded = std::ranges::all_of(extra, [](std::string_view category) {
      return std::ranges::count(kFixedRateCategories, category) > 0;
    });
    const double overhead_ns =
        (judgement.failed ? 1 : -1) * kFixedRateOverhead * judgement.step.base;
    if (extra.empty() || (is_bounded && !judgement.TurnsOn(overhead_ns))) continue;
    return absl::StrCat(more.path, " was recorded with --", absl::StrJoin(extra, " --"), " and ",
                        less.path, " was not, so record both with the same flags");
  }
  return "";
}

// The most that waiting for a core can have added to a step.
double PreemptionDelayNs(const Run& run) {
  std::vector<double> workers = run.preempted_ns;
  std::ranges::sort(workers, std::greater());
  workers.resize(std::min(workers.size(), kMaxPreemptedWorkers));
  return std::reduce(workers.begin(), workers.end());
}

std::string Preemption(const Judgement& judgement) {
  if (!judgement.AllHaveCpuTimes()) return "";
  const Change& step = judgement.step;
  // Under the same load, a job that computes for longer is preempted for longer too, and that is
  // part of its regression.
  const double base_running_ns = judgement.BaselineMean(&Run::running_ns);
  const double more_work = base_running_ns > 0
                               ? std::clamp(judgement.run.running_ns / base_running_ns, 1.0,
                                            std::max(step.now / step.base, 1.0))
                               : 1;
  const double expected_ns = more_work * judgement.BaselineMean(PreemptionDelayNs);
  if (!judgement.TurnsOn(PreemptionDelayNs(judgement.run) - expected_ns)) return "";
  return judgement.failed
             ? "more waiting for a core could explain it, so record it with nothing else running"
             : "the baseline waited longer for a core, which could hide a regression, so record "
               "the baseline with nothing else running";
}

// A neighbour on the same physical core is not preemption: it shows as more CPU time. But it comes
// and goes, so some step escapes it, whereas more work in the usual step slows the fastest one too.
std::string SharedCore(const Judgement& judgement) {
  if (!judgement.failed || judgement.baselines.size() > 1 || !judgement.AllHaveCpuTimes())
    return "";
  const Run& base = judgement.baselines.front();
  const Run& run = judgement.run;
  const double slower_ns = judgement.step.difference();
  const double limit_ns = judgement.limit * judgement.step.base;
  const bool is_cpu_time = run.running_ns - base.running_ns > slower_ns / 2;
  const bool usual_is_slower = run.median_step_ns - base.median_step_ns > limit_ns;
  const bool fastest_is_not = run.fastest_step_ns - base.fastest_step_ns < limit_ns / 2;
  // Where steps vary by more than the change anyway, the fastest one is an accident.
  const bool is_steady = base.median_step_ns - base.fastest_step_ns < slower_ns / 2;
  if (!is_cpu_time || !usual_is_slower || !fastest_is_not || !is_steady ||
      slower_ns > kMaxSharedCoreSlowdown * judgement.step.base) {
    return "";
  }
  return "the fastest step is about as fast as before, as when a core is shared with another "
         "machine, so record it again, or use several baselines";
}

// A speed that a machine keeps for a part of a run, it can keep for a whole one. So this variance
// does not shrink with the number of steps. Several baselines measure it themselves.
std::string Drift(const Judgement& judgement) {
  if (judgement.baselines.size() > 1) return "";
  const double variance = LevelVariance(judgement.baselines.front().batch_step_ns) +
                          LevelVariance(judgement.run.batch_step_ns);
  if (!judgement.IsLostIn(variance)) return "";
  return "the step time drifts within the runs, and whole runs can differ by as much, so use "
         "several baselines or a steadier machine, or --skip-steps if the job was warming up";
}

// An assumed spread is a reason not to fail, but no evidence against a pass.
std::string UnseenSpread(const Judgement& judgement) {
  if (!judgement.failed) return "";
  const Run& first = judgement.baselines.front();
  const bool is_new_host = judgement.run.hosts != first.hosts &&
                           std::ranges::count(judgement.baselines, first.hosts, &Run::hosts) ==
                               std::ssize(judgement.baselines);
  if (!is_new_host && judgement.baselines.size() > 1) return "";
  const double spread_ns = (is_new_host ? kOtherHostSpread : kSameHostSpread) * judgement.step.base;
  if (!judgement.IsLostIn(2 * spread_ns * spread_ns)) return "";
  if (!is_new_host) {
    return "unchanged runs can differ by that much, which one baseline cannot show, so use several";
  }
  return absl::StrCat(judgement.run.path, " ran on another host than ", first.path,
                      ", and hosts can differ by that much, so record the baseline on the same "
                      "host, or use baselines from several");
}

}  // namespace

std::string FindConfounder(std::span<const Run> baselines, const Run& run, const Change& step,
                           double limit) {
  const Judgement judgement{baselines, run, step, limit,
                            JudgeChange(step, limit) == Outcome::kFailed};
  // The most specific cause comes first.
  for (const auto find : {OtherFlags, Preemption, SharedCore, Drift, UnseenSpread}) {
    if (std::string reason = find(judgement); !reason.empty()) return reason;
  }
  return "";
}

}  // namespace profctl::analysis
