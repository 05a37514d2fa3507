#include "analysis/regression/gate.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "analysis/regression/confounders.h"
#include "base/text.h"

namespace profctl::analysis {
namespace {

constexpr int64_t kStepsForP99 = 100;
// A verdict leaves out the steps at a window's edges that some worker lacks or whose GPU work had
// not ended. Any more than these, and a straggler could be in the rest.
constexpr int64_t kMaxUnjudgedSteps = 8;

std::string Duration(double ns) { return FormatDuration(Whole(ns)); }
std::string Bytes(double bytes) { return FormatBytes(Whole(bytes)); }

// Each of these gives a sentence, or nothing if all is well.

std::string TooFewSteps(const Run& run) {
  if (run.steps >= kMinSteps) return "";
  if (run.skipped_steps > 0) {
    return absl::StrCat(run.path, " has ", run.steps, " whole steps after --skip-steps ",
                        run.skipped_steps, ", where it takes ", kMinSteps,
                        "; skip fewer, or run for longer");
  }
  if (run.steps == 0) {
    return absl::StrCat(run.path,
                        " has no whole step; mark the job's steps, or capture for longer");
  }
  return absl::StrCat(run.path, " has too few whole steps: ", run.steps, ", where it takes ",
                      kMinSteps, "; capture for longer, or with --num-steps 100");
}

std::string TooFewSteps(std::span<const Run> baselines, const Run& run) {
  std::string problem = TooFewSteps(run);
  for (const Run& baseline : baselines) {
    if (problem.empty()) problem = TooFewSteps(baseline);
  }
  return problem;
}

std::string OtherShape(std::span<const Run> baselines, const Run& run) {
  for (const Run& baseline : baselines) {
    if (baseline.world_size > 0 && run.world_size > 0) {
      if (baseline.world_size == run.world_size) continue;
      return absl::StrCat("the world size is ", run.world_size, " in ", run.path, " and ",
                          baseline.world_size, " in ", baseline.path);
    }
    // A partial capture lacks workers, and says so itself.
    if (baseline.workers != run.workers && baseline.losses.empty() && run.losses.empty()) {
      return absl::StrCat("the number of workers with steps is ", run.workers, " in ", run.path,
                          " and ", baseline.workers, " in ", baseline.path);
    }
  }
  return "";
}

CheckResult CheckComplete(std::span<const Run> baselines, const Run& run) {
  std::vector<std::string> partial;
  const auto add = [&partial](const Run& each) {
    constexpr size_t kMaxListed = 3;
    if (each.losses.empty()) return;
    const size_t listed = std::min(each.losses.size(), kMaxListed);
    const size_t more = each.losses.size() - listed;
    partial.push_back(absl::StrCat(
        each.path, " is partial: ", absl::StrJoin(std::span(each.losses).first(listed), "; "),
        more > 0 ? absl::StrCat("; and ", more, " more") : ""));
  };
  add(run);
  std::ranges::for_each(baselines, add);
  if (partial.empty()) return {"complete", Outcome::kPassed, "no file is partial"};
  return {"complete", Outcome::kInconclusive, absl::StrJoin(partial, ". ")};
}

// Turns a pass or a failure that the evidence does not bear out into neither.
void Withhold(CheckResult& check, std::string_view reason) {
  check.outcome = Outcome::kInconclusive;
  absl::StrAppend(&check.message, "; but ", reason);
}

CheckResult CheckRegression(std::span<const Run> baselines, const Run& run,
                            const std::optional<Comparison>& comparison, double limit) {
  CheckResult check{.name = "regression", .message = TooFewSteps(baselines, run), .limit = limit};
  if (!comparison || !check.message.empty()) return check;
  if (const std::string shape = OtherShape(baselines, run); !shape.empty()) {
    check.message = absl::StrCat(shape, "; use a baseline of the same shape");
    return check;
  }
  const Change& step = comparison->judged_ns;
  check.outcome = JudgeChange(step, limit);
  if (!step.interval || check.outcome == Outcome::kUnmeasured) {
    check.message = "the steps fill too little of a capture to show their noise; use --num-steps";
    return check;
  }
  check.value = step.difference() / step.base;
  check.message =
      absl::StrFormat("the mean step%s went from %s to %s, %s (%s to %s), and the limit is %g%%",
                      comparison->judges_gap ? " with the gap before it" : "", Duration(step.base),
                      Duration(step.now), FormatShareChange(*check.value),
                      FormatShareChange(step.interval->low / step.base),
                      FormatShareChange(step.interval->high / step.base), 100 * limit);
  if (check.outcome == Outcome::kInconclusive) {
    check.message += "; that is too noisy to tell, so capture for longer, or on a quieter machine";
  } else if (const std::string reason = FindConfounder(baselines, run, step, limit);
             !reason.empty()) {
    Withhold(check, reason);
  } else if (check.outcome == Outcome::kFailed) {
    absl::StrAppend(&check.message, "; ",
                    comparison->culprits.empty()
                        ? "no one span explains it"
                        : absl::StrCat("responsible: ", ListCulprits(comparison->culprits)));
  }
  return check;
}

CheckResult Budget(std::string name, double value, double limit, std::string_view what,
                   std::string (*format)(double)) {
  const bool over = value > limit;
  return {std::move(name), over ? Outcome::kFailed : Outcome::kPassed,
          absl::StrCat(what, " is ", format(value), over ? ", over" : ", within", " the budget of ",
                       format(limit)),
          value, limit};
}

CheckResult Unmeasured(std::string name, std::string why, double limit) {
  return {.name = std::move(name), .message = std::move(why), .limit = limit};
}

CheckResult CheckP99(const Run& run, double limit) {
  if (run.steps < kMinSteps) return Unmeasured("step_p99", TooFewSteps(run), limit);
  CheckResult check = Budget("step_p99", run.step_p99_ns.value, limit,
                             absl::StrCat("step p99 on ", run.step_p99_ns.place), Duration);
  if (run.steps < kStepsForP99) {
    absl::StrAppend(&check.message, "; of only ", run.steps, " steps, that is the longest");
  }
  return check;
}

CheckResult CheckOp(const Run& run, const std::string& op, double limit) {
  const std::string name = absl::StrCat("op:", op);
  if (run.steps < kMinSteps) return Unmeasured(name, TooFewSteps(run), limit);
  const auto found = run.ops.find(ToValidUtf8(op));
  if (found == run.ops.end()) {
    return Unmeasured(name,
                      absl::StrCat("the steps of ", run.path, " have no span named '", op,
                                   "'; `profctl summary` lists the names"),
                      limit);
  }
  return Budget(name, found->second.max_total_ns, limit,
                absl::StrCat("the time in ", op, " per step"), Duration);
}

CheckResult CheckMemory(const Run& run, double limit) {
  if (!run.memory_bytes) {
    return Unmeasured("memory",
                      absl::StrCat(run.path, " has no allocations; capture with --memory"), limit);
  }
  const Run::Peak& peak = *run.memory_bytes;
  CheckResult check =
      Budget("memory", peak.value, limit, absl::StrCat("the peak (", peak.place, ")"), Bytes);
  if (check.outcome == Outcome::kFailed) return check;
  const std::optional<double>& most = run.memory_upper_bound_bytes;
  if (!most && run.skipped_steps > 0) {
    Withhold(check, "that leaves out the skipped steps, so check memory without --skip-steps");
  } else if (!most) {
    Withhold(check,
             "that leaves out what was allocated before the recording began, so record the whole "
             "job with `profctl run -o FILE --memory --extended`");
  } else if (*most > limit) {
    Withhold(check, absl::StrCat("with all that was resident when the recording began it could be ",
                                 Bytes(*most), ", so set the budget for that"));
  }
  return check;
}

CheckResult CheckStragglers(const Run& run, double limit) {
  const char* name = "straggler_cost";
  if (run.steps < kMinSteps) return Unmeasured(name, TooFewSteps(run), limit);
  CheckResult check =
      Budget(name, run.straggler_cost_ns, limit, "what slow ranks cost a step", Duration);
  if (!run.findings.empty()) absl::StrAppend(&check.message, "; ", run.findings.front());
  // The verdict may cover only the slowest stretch, and the other steps may have lost nothing.
  const bool all_judged = run.steps - run.judged_steps <= kMaxUnjudgedSteps;
  const double judged_share =
      all_judged ? 1 : static_cast<double>(run.judged_steps) / static_cast<double>(run.steps);
  if (run.straggler_cost_ns * judged_share > limit) return check;
  if (run.undecided || !run.hang.empty()) {
    check =
        Unmeasured(name, run.hang.empty() ? "the verdict is undecided" : "the job hangs", limit);
    check.outcome = Outcome::kInconclusive;
    for (const std::string& caveat : run.caveats) absl::StrAppend(&check.message, "; ", caveat);
  } else if (!all_judged) {
    Withhold(check, absl::StrCat("only ", run.judged_steps, " of ", run.steps,
                                 " steps were judged, so capture fewer"));
  } else if (run.straggler_cost_ns + run.noise_cost_ns > limit) {
    Withhold(check, absl::StrCat("another delay costs ", Duration(run.noise_cost_ns),
                                 " a step, and may be a straggler or noise"));
  } else if (run.judged_workers < run.workers) {
    Withhold(check, absl::StrCat("only ", run.judged_workers, " of the ", run.workers,
                                 " workers with steps were judged; `profctl summary` says why"));
  }
  return check;
}

// Times from a run in which profctl's own compiler took the cores prove nothing either way.
CheckResult UnlessBuilding(const Run& run, CheckResult check) {
  if (run.was_building && check.outcome != Outcome::kUnmeasured) {
    Withhold(check,
             absl::StrCat("profctl was compiling its PyTorch callback during ", run.path,
                          ", so record it again with `profctl run -o`, which waits for that"));
  }
  return check;
}

// Where the step time settles nothing, these show whether the job or the machine changed.
std::string DescribeCpuTimes(const Run& run) {
  if (run.preempted_ns.empty()) return absl::StrCat(run.path, " has no CPU times");
  return absl::StrCat("in a step of ", run.path, ", a worker ran for up to ",
                      Duration(run.running_ns), " and waited for a core for up to ",
                      Duration(std::ranges::max(run.preempted_ns)));
}

void AddNotes(std::span<const Run> baselines, const Run& run, const Comparison& comparison,
              std::vector<std::string>& notes) {
  for (const Run& baseline : baselines) {
    if (baseline.batch_step_ns == run.batch_step_ns && baseline.batch_steps == run.batch_steps) {
      notes.push_back(absl::StrCat("the baseline ", baseline.path, " has the very same steps"));
    }
    if (baseline.skipped_steps != run.skipped_steps) {
      notes.push_back(absl::StrCat("--skip-steps left ", run.skipped_steps, " steps out of ",
                                   run.path, " and ", baseline.skipped_steps, " out of ",
                                   baseline.path, ", so one of them may include its warm-up"));
    }
    if (baseline.workers != run.workers && baseline.world_size == run.world_size &&
        run.world_size > 0) {
      notes.push_back(absl::StrCat("of ", run.world_size, " ranks, ", run.path, " has steps of ",
                                   run.workers, " and ", baseline.path, " of ", baseline.workers));
    }
  }
  if (!comparison.culprits.empty() && !run.findings.empty()) {
    notes.push_back(absl::StrCat("in ", run.path, ", ", run.findings.front()));
  }
}

GateResult Begin(std::span<const Run> baselines, const Run& run) {
  const auto input = [](const Run& each) {
    return GateResult::Input{each.path, each.workers, each.steps};
  };
  GateResult result{.run = input(run)};
  for (const Run& baseline : baselines) result.baselines.push_back(input(baseline));
  if (!baselines.empty() && run.steps > 0 && std::ranges::count(baselines, 0, &Run::steps) == 0) {
    result.comparison = Compare(baselines, run);
    AddNotes(baselines, run, *result.comparison, result.notes);
  }
  return result;
}

}  // namespace

Outcome GateResult::outcome() const {
  Outcome worst = Outcome::kPassed;
  for (const CheckResult& check : checks) worst = std::max(worst, check.outcome);
  return worst;
}

GateResult Diff(std::span<const Run> baselines, const Run& run) {
  GateResult result = Begin(baselines, run);
  if (std::string problem = TooFewSteps(baselines, run); !problem.empty()) {
    result.checks.push_back(
        {"steps", result.comparison ? Outcome::kInconclusive : Outcome::kUnmeasured, problem});
  }
  if (CheckResult check = CheckComplete(baselines, run); check.outcome != Outcome::kPassed) {
    result.checks.push_back(std::move(check));
  }
  if (std::string shape = OtherShape(baselines, run); !shape.empty()) {
    result.notes.push_back(std::move(shape));
  }
  return result;
}

GateResult Check(std::span<const Run> baselines, const Run& run, const Limits& limits) {
  GateResult result = Begin(baselines, run);
  result.is_check = true;
  std::vector<CheckResult>& checks = result.checks;
  const auto add_timed = [&](CheckResult check) {
    checks.push_back(UnlessBuilding(run, std::move(check)));
  };
  if (!baselines.empty()) {
    CheckResult check = CheckRegression(baselines, run, result.comparison, limits.max_regression);
    if (check.outcome == Outcome::kInconclusive) {
      result.notes.push_back(DescribeCpuTimes(baselines.front()));
      result.notes.push_back(DescribeCpuTimes(run));
    }
    for (const Run& baseline : baselines) check = UnlessBuilding(baseline, std::move(check));
    add_timed(std::move(check));
  }
  if (limits.step_p99_ns) add_timed(CheckP99(run, *limits.step_p99_ns));
  for (const auto& [op, limit] : limits.op_ns) add_timed(CheckOp(run, op, limit));
  if (limits.memory_bytes) checks.push_back(CheckMemory(run, *limits.memory_bytes));
  if (limits.straggler_ns) add_timed(CheckStragglers(run, *limits.straggler_ns));
  if (limits.straggler_share) {
    const double step_ns = EstimateMean(run.batch_step_ns, run.batch_steps).mean;
    add_timed(CheckStragglers(run, *limits.straggler_share * step_ns));
  }
  if (!run.hang.empty()) checks.push_back({"hang", Outcome::kFailed, "the job hangs: " + run.hang});
  checks.push_back(CheckComplete(baselines, run));
  return result;
}

std::string FormatDurationChange(double ns) {
  return absl::StrCat(Whole(ns) < 0 ? "-" : "+", Duration(std::abs(ns)));
}

std::string FormatShareChange(double share) { return absl::StrFormat("%+.1f%%", 100 * share); }

std::string ListCulprits(std::span<const Culprit> culprits) {
  return absl::StrJoin(culprits, ", ", [](std::string* list, const Culprit& culprit) {
    absl::StrAppend(list, culprit.name, " ", FormatDurationChange(culprit.change_ns),
                    culprit.worker.empty() ? "" : " on ", culprit.worker);
  });
}

int64_t Whole(double value) {
  constexpr double kLargest = 9e18;
  return std::llround(std::clamp(value, -kLargest, kLargest));
}

}  // namespace profctl::analysis
