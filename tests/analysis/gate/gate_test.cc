// The gate's rates on generated runs, and what it reads out of captures with known contents.

#include "analysis/regression/gate.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>
#include <numbers>
#include <random>

#include "absl/strings/str_cat.h"
#include "analysis/summary/memory_bound.h"
#include "analysis/summary/summary.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/capture_builder.h"

namespace profctl::analysis {
namespace {

using trace::ChunkEncoder;
using trace::Kind;

constexpr int64_t kMs = 1'000'000;

// As shares of a step.
struct Noise {
  double spread = 0.04;  // Of what neighbouring steps have in common.
  double correlation = 0.6;
  double drift = 0.02;  // At most, from the first step to the last.
  double between_runs = 0;
  int steps = 400;
};

// The standard's distributions differ between libraries, so these are written out.
class NoisySteps {
 public:
  explicit NoisySteps(uint64_t seed) : random_(seed) {}

  // Heavy-tailed and autocorrelated, with drift, and a pause in one step of a hundred.
  std::vector<double> Draw(const Noise& noise, double mean) {
    const double level = mean * (1 + (noise.between_runs * Normal()));
    const double drift = noise.drift * ((2 * Uniform()) - 1);
    const double fresh = std::sqrt(1 - (noise.correlation * noise.correlation));
    std::vector<double> times;
    double state = Normal();
    for (int step = 0; step < noise.steps; ++step) {
      state = (noise.correlation * state) + (fresh * StudentWithFourDegrees());
      const double pause = Uniform() < 0.01 ? 0.15 * std::pow(Uniform(), -1 / 2.5) : 0;
      const double trend = drift * ((1.0 * step / noise.steps) - 0.5);
      times.push_back(level * std::max(1 + (noise.spread * state) + trend + pause, 0.5));
    }
    return times;
  }

  // In batches by the time at which each step ends, as a summary has them.
  analysis::Run Measure(const Noise& noise, double mean) {
    std::vector<double> times = Draw(noise, mean);
    double total = 0;
    for (const double time : times) total += time;
    std::vector<double> means(PerStepStats::kBatches);
    std::vector<double> steps(means.size());
    double now = 0;
    for (const double time : times) {
      now += time;
      const auto batch = static_cast<size_t>(now / (total + 1e-6) * PerStepStats::kBatches);
      means[batch] += (time - means[batch]) / ++steps[batch];
    }
    std::erase(means, 0);
    std::erase(steps, 0);
    std::ranges::sort(times);
    analysis::Run run{.workers = 1, .steps = noise.steps};
    run.fastest_step_ns = times.front();
    run.median_step_ns = times[times.size() / 2];
    run.running_ns = total / noise.steps;
    run.preempted_ns = {0};
    run.batch_steps = steps;
    run.batch_step_ns = means;
    run.batch_between_ns.resize(means.size());
    return run;
  }

 private:
  double Uniform() { return (static_cast<double>(random_() >> 11) + 0.5) * 0x1p-53; }
  double Normal() {
    const double radius = std::sqrt(-2 * std::log(Uniform()));
    return radius * std::cos(2 * std::numbers::pi * Uniform());
  }
  // With a variance of 1.
  double StudentWithFourDegrees() {
    const double scale = std::sqrt(-std::log(Uniform() * Uniform()));
    return Normal() / scale;
  }

  std::mt19937_64 random_;
};

struct Rates {
  double passed = 0;
  double failed = 0;
  double covered = 0;  // The interval holds the true change.
};

Rates Measure(const Noise& noise, int baselines, double regression) {
  constexpr int kPairs = 500;
  NoisySteps times(noise.steps + baselines);
  Rates rates;
  for (int pair = 0; pair < kPairs; ++pair) {
    std::vector<analysis::Run> bases(baselines);
    for (analysis::Run& base : bases) base = times.Measure(noise, 1);
    const GateResult result = Check(bases, times.Measure(noise, 1 + regression), {});
    const Change change = result.comparison.value_or(Comparison()).judged_ns;
    const Outcome outcome = result.outcome();
    const Change::Interval interval = change.interval.value_or(Change::Interval{1, -1});
    rates.passed += outcome == Outcome::kPassed ? 1.0 / kPairs : 0;
    rates.failed += outcome == Outcome::kFailed ? 1.0 / kPairs : 0;
    rates.covered += interval.low <= regression && regression <= interval.high ? 1.0 / kPairs : 0;
  }
  std::cout << noise.steps << " steps, " << baselines << " baselines, change " << regression
            << ": passed " << rates.passed << ", failed " << rates.failed << ", covered "
            << rates.covered << "\n";
  return rates;
}

TEST(RatesTest, CatchesTenPercentAtALimitOfFive) {
  for (const int steps : {100, 400}) {
    const Rates slower = Measure({.steps = steps}, 1, 0.10);
    EXPECT_GE(slower.failed, 0.75);
    EXPECT_LE(slower.passed, 0.01);
    EXPECT_GE(Measure({.steps = steps}, 1, 0.30).failed, 0.99);
    const Rates same = Measure({.steps = steps}, 1, 0);
    EXPECT_LE(same.failed, 0.01);
    EXPECT_GE(same.passed, 0.95);
    EXPECT_GE(same.covered, 0.97);
  }
}

TEST(RatesTest, ShortNoisyRunsAreInconclusiveRatherThanWrong) {
  const Noise noise{.spread = 0.15, .correlation = 0.7, .steps = 60};
  EXPECT_LE(Measure(noise, 1, 0).failed, 0.01);
  EXPECT_LE(Measure(noise, 1, 0.10).passed, 0.01);
}

TEST(RatesTest, SeveralBaselinesLearnHowMuchRunsDiffer) {
  const Noise unsteady{.spread = 0.02, .between_runs = 0.04, .steps = 100};
  EXPECT_GT(Measure(unsteady, 1, 0).failed, 0.05);
  EXPECT_LE(Measure({.spread = 0.02, .between_runs = 0.02, .steps = 100}, 1, 0).failed, 0.02);
  EXPECT_LE(Measure(unsteady, 8, 0).failed, 0.01);
  const Noise steady{.between_runs = 0.01, .steps = 200};
  EXPECT_GE(Measure(steady, 5, 0.10).failed, 0.95);
  EXPECT_LE(Measure(steady, 5, 0).failed, 0.01);
}

TEST(JudgeChangeTest, NeedsBothTheLimitAndTheEvidence) {
  const auto judge = [](double now, double half_width) {
    return JudgeChange({100, now, {{now - 100 - half_width, now - 100 + half_width}}}, 0.05);
  };
  EXPECT_EQ(judge(104, 1), Outcome::kPassed);
  EXPECT_EQ(judge(106, 1), Outcome::kFailed);
  EXPECT_EQ(judge(106, 7), Outcome::kInconclusive);
  EXPECT_EQ(judge(100, 11), Outcome::kInconclusive);
  EXPECT_EQ(judge(50, 11), Outcome::kPassed);
  EXPECT_EQ(JudgeChange({100, 100}, 0.05), Outcome::kUnmeasured);
}

// Steps that take exactly so long, of which each of two workers is preempted for a part.
analysis::Run SteadyRun(double step_ms, double preempted_ms = 0) {
  analysis::Run run{.path = "run", .workers = 2, .steps = 240};
  run.hosts = {"host"};
  run.categories = {"kernel", "step"};
  run.fastest_step_ns = run.median_step_ns = step_ms * kMs;
  run.running_ns = (step_ms - preempted_ms) * kMs;
  run.preempted_ns.assign(2, preempted_ms * kMs);
  run.batch_steps.assign(PerStepStats::kBatches, 20);
  run.batch_step_ns.assign(PerStepStats::kBatches, step_ms * kMs);
  run.batch_between_ns.resize(PerStepStats::kBatches);
  return run;
}

// The outcome, and the reason if a pass or a failure was withheld.
std::string Answer(const std::vector<analysis::Run>& baselines, const analysis::Run& run,
                   double limit = 0.05) {
  const CheckResult check = Check(baselines, run, {.max_regression = limit}).checks[0];
  const size_t reason = std::min(check.message.find("; but "), check.message.size());
  return absl::StrCat(kOutcomeNames[static_cast<size_t>(check.outcome)],
                      check.message.substr(reason));
}

auto Withheld(const std::string& reason) {
  return ::testing::AllOf(::testing::StartsWith("inconclusive"), ::testing::HasSubstr(reason));
}

TEST(ConfoundersTest, PreemptionNeitherMakesNorHidesARegression) {
  EXPECT_THAT(Answer({SteadyRun(10)}, SteadyRun(20, 10)), Withheld("could explain it"));
  // The ranks are preempted in turn, so each also waits for the other.
  analysis::Run in_turn = SteadyRun(12, 1);
  in_turn.running_ns = 10 * kMs;
  EXPECT_THAT(Answer({SteadyRun(10)}, in_turn), Withheld("could explain it"));
  EXPECT_THAT(Answer({SteadyRun(20, 10)}, SteadyRun(13)), Withheld("could hide a regression"));
  EXPECT_EQ(Answer({SteadyRun(10)}, SteadyRun(13.5, 0.5)), "failed");
  // A job with more threads than cores is always preempted, and can still be judged.
  EXPECT_EQ(Answer({SteadyRun(20, 10)}, SteadyRun(20, 10)), "passed");
  EXPECT_EQ(Answer({SteadyRun(20, 10)}, SteadyRun(22, 11)), "failed");
}

TEST(ConfoundersTest, OtherFlagsCountOnlyAgainstTheOutcomeThatTheyFavour) {
  const auto with = [](const char* flag, double step_ms) {
    analysis::Run run = SteadyRun(step_ms);
    run.categories = {"kernel", "step", flag};
    return run;
  };
  EXPECT_THAT(Answer({SteadyRun(10)}, with("stack", 20)), Withheld("with --stack"));
  EXPECT_THAT(Answer({with("stack", 10)}, SteadyRun(10)), Withheld("with --stack"));
  EXPECT_EQ(Answer({SteadyRun(10)}, with("stack", 10)), "passed");
  EXPECT_EQ(Answer({with("stack", 10)}, SteadyRun(20)), "failed");
  EXPECT_THAT(Answer({SteadyRun(10)}, with("sample", 10.6)), Withheld("with --sample"));
  EXPECT_EQ(Answer({SteadyRun(10)}, with("sample", 11)), "failed");
  analysis::Run older = SteadyRun(10);
  older.categories.reset();
  EXPECT_EQ(Answer({older}, SteadyRun(11)), "failed");
}

TEST(ConfoundersTest, ASharedCoreLeavesTheFastestStepAlone) {
  analysis::Run run = SteadyRun(12);
  run.fastest_step_ns = 10 * kMs;
  EXPECT_THAT(Answer({SteadyRun(10)}, run), Withheld("fastest step"));
  // More work in a few of the steps leaves the median alone too.
  run.median_step_ns = 10 * kMs;
  EXPECT_EQ(Answer({SteadyRun(10)}, run), "failed");
}

TEST(ConfoundersTest, DriftWithinARunCanBeThereBetweenRuns) {
  const auto drifting = [](double step_ms) {
    analysis::Run run = SteadyRun(step_ms);
    for (size_t i = 0; i < run.batch_step_ns.size(); ++i) {
      run.batch_step_ns[i] *= i / 6 % 2 == 0 ? 0.965 : 1.035;
    }
    return run;
  };
  EXPECT_THAT(Answer({SteadyRun(10)}, drifting(11)), Withheld("drifts"));
  EXPECT_THAT(Answer({drifting(10)}, SteadyRun(10)), Withheld("drifts"));
  EXPECT_EQ(Answer({drifting(10)}, drifting(13)), "failed");
  analysis::Run stalled = SteadyRun(10);
  stalled.batch_step_ns[8] *= 2;
  EXPECT_EQ(LevelVariance(stalled.batch_step_ns), 0);
}

TEST(ConfoundersTest, BaselinesMustShowTheSpreadThatASmallChangeIsJudgedBy) {
  EXPECT_THAT(Answer({SteadyRun(10)}, SteadyRun(10.3), 0.01), Withheld("one baseline"));
  EXPECT_EQ(Answer({SteadyRun(10), SteadyRun(10)}, SteadyRun(10.3), 0.01), "failed");
  EXPECT_EQ(Answer({SteadyRun(10)}, SteadyRun(10), 0), "passed");
  const auto on = [](const char* host, double step_ms) {
    analysis::Run run = SteadyRun(step_ms);
    run.hosts = {host};
    return run;
  };
  EXPECT_THAT(Answer({on("a", 10), on("a", 10)}, on("b", 11)), Withheld("another host"));
  EXPECT_EQ(Answer({on("a", 10), on("c", 10)}, on("b", 11)), "failed");
  EXPECT_EQ(Answer({on("a", 10)}, on("b", 13)), "failed");
  EXPECT_EQ(Answer({on("a", 10)}, on("b", 10)), "passed");
}

TEST(PerStepTest, TakesCpuTimeFromOutermostSpansWhereStepsAreOnALane) {
  trace::CaptureInfo info{.duration_ns = 100};
  info.workers.resize(2);
  PerStepStats stats(info);
  stats.Add({.names = {{Kind::kStep, trace::kStepName}, {Kind::kSpan, "op"}},
             .events = {
                 {.start_ns = 1, .end_ns = 5, .name = 1, .has_split = true, .preempted_ns = 4},
                 {.start_ns = 12, .end_ns = 18, .name = 1, .depth = 1, .has_split = true},
                 {.start_ns = 10, .end_ns = 20, .name = 1, .has_split = true, .preempted_ns = 3},
                 {.start_ns = 10, .end_ns = 30},
             }});
  const PerStep per_step = stats.Finish({});
  EXPECT_EQ(per_step.cpu[0].value_or(CpuPerStep()).running_ns, 7);
  EXPECT_EQ(per_step.cpu[0].value_or(CpuPerStep()).preempted_ns, 3);
  EXPECT_FALSE(per_step.cpu[1]);
}

TEST(MemoryBoundTest, IsKnownOnlyWhereNothingWentUncounted) {
  Summary summary;
  trace::WorkerInfo& info = summary.info.workers.emplace_back();
  WorkerSummary& worker = summary.workers.emplace_back();
  worker.allocators = {{.name = "cpu", .peak_bytes = 100}};
  worker.process_counters["resident_bytes"].first = 1000;
  EXPECT_EQ(PeakUpperBound(summary, 0), std::nullopt);
  info.exited = true;
  EXPECT_EQ(PeakUpperBound(summary, 0), 100);
  info.sources = {{.name = "pytorch"}};
  EXPECT_EQ(PeakUpperBound(summary, 0), 1100);
  worker.allocators[0].name = "cuda:0";
  EXPECT_EQ(PeakUpperBound(summary, 0), std::nullopt);
  summary.info.imported = true;
  EXPECT_EQ(PeakUpperBound(summary, 0), std::nullopt);
  worker.allocators[0].counts_older = true;
  EXPECT_EQ(PeakUpperBound(summary, 0), 100);
  summary.options.skip_steps = 1;
  EXPECT_EQ(PeakUpperBound(summary, 0), std::nullopt);
}

struct Job {
  int ranks = 4;
  std::vector<double> forward_ns;  // For each step.
  int64_t slow_load_ns = 0;        // On the last rank.
  int64_t transfer_ns = kMs;
  // As in PyTorch: steps and collectives are on lanes, and the thread waits in `backward`.
  bool lanes = false;
};

struct Span {
  trace::Name name;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t step = 0;
};

void Begin(ChunkEncoder& chunk, const Span& span) {
  chunk.Begin(chunk.Intern(span.name), span.start_ns);
  std::string args;
  if (span.name.kind == Kind::kStep) trace::AppendArg(args, {trace::kStepArg, span.step});
  if (span.name.kind == Kind::kCollective) {
    trace::AppendArg(args, {trace::kGroupArg, std::string_view("dp")});
    trace::AppendArg(args, {trace::kSequenceArg, span.step});
  }
  chunk.AddArgs(trace::Args(args));
}

// Each track has a chunk of its own, and the steps' is the last.
std::string Write(const std::string& name, const Job& job) {
  const std::string path = absl::StrCat(::testing::TempDir(), name, ".pctl");
  testing::CaptureBuilder builder(path);
  for (int rank = 0; rank < job.ranks; ++rank) {
    std::map<uint64_t, std::vector<Span>> tracks;
    int64_t now = 2 * kMs;
    tracks[1].push_back({{Kind::kSpan, "warm_up"}, 1, kMs});
    for (int64_t step = 0; step < std::ssize(job.forward_ns); ++step) {
      const int64_t forward_ns = std::llround(job.forward_ns[step]);
      const int64_t loaded = now + kMs + (rank == job.ranks - 1 ? job.slow_load_ns : 0);
      const int64_t end = now + kMs + job.slow_load_ns + forward_ns + job.transfer_ns;
      tracks[job.lanes ? 3 : 1].push_back({{Kind::kStep, trace::kStepName}, now, end, step});
      tracks[1].push_back({{Kind::kPhase, "load_batch"}, now, loaded});
      tracks[1].push_back({{Kind::kPhase, "forward"}, loaded, loaded + forward_ns});
      if (job.lanes) tracks[1].push_back({{Kind::kPhase, "backward"}, loaded + forward_ns, end});
      tracks[job.lanes ? 2 : 1].push_back(
          {{Kind::kCollective, "all_reduce"}, loaded + forward_ns, end, step});
      now = end + (kMs / 10);
    }
    tracks[1].push_back({{Kind::kSpan, "save"}, now, now + kMs});
    builder.AddWorker(rank, 0, now + (2 * kMs));
    for (const auto& [id, spans] : tracks) {
      builder.AddChunk(rank, now + (2 * kMs), [&](ChunkEncoder& chunk) {
        chunk.StartSegment({.id = id, .tid = id == 1 ? 41U : 0U, .name = "track"}, 0, 0);
        std::vector<int64_t> open;
        for (const Span& span : spans) {
          for (; !open.empty() && open.back() <= span.start_ns; open.pop_back()) {
            chunk.End(open.back());
          }
          Begin(chunk, span);
          open.push_back(span.end_ns);
        }
        for (; !open.empty(); open.pop_back()) chunk.End(open.back());
      });
    }
  }
  builder.Finish();
  return path;
}

GateResult CheckPair(const Job& base, const Job& now) {
  const Run baseline = ReadRun(Write("base", base)).value();
  return Check({&baseline, 1}, ReadRun(Write("new", now)).value(), {});
}

std::string Culprits(const GateResult& result) {
  return result.comparison ? ListCulprits(result.comparison->culprits) : "no comparison";
}

TEST(PerStepTest, CountsWholeStepsWhereverTheyAreRecorded) {
  for (const bool lanes : {false, true}) {
    for (const size_t steps : {3, 100}) {
      const Job job{.forward_ns = std::vector<double>(steps, 8 * kMs),
                    .slow_load_ns = 4 * kMs,
                    .lanes = lanes};
      trace::CaptureReader reader = trace::CaptureReader::Open(Write("job", job)).value();
      const PerStep per_step = Summarize(reader).value().per_step;
      const size_t batches = std::min(steps, PerStepStats::kBatches);
      EXPECT_EQ(per_step.batch_step_ns, std::vector(batches, 14 * kMs));
      EXPECT_EQ(per_step.batch_between_ns.back(), kMs / 10);
      EXPECT_EQ(per_step.slowest, 3);
      std::map<std::string, OpPerStep> ops;
      for (const OpPerStep& op : per_step.ops) ops[op.name] = op;
      EXPECT_FALSE(ops.contains("warm_up") || ops.contains("save"));
      EXPECT_EQ(ops["forward"].batch_self_ns, std::vector(batches, 8 * kMs));
      EXPECT_EQ(ops["load_batch"].self_ns, 2 * kMs);
      EXPECT_EQ(ops["load_batch"].slowest_self_ns, 5 * kMs);
      EXPECT_EQ(ops["all_reduce"].max_total_ns, 5 * kMs);
    }
  }
}

TEST(PerStepTest, StaysBoundedWithANameForEverySpanAndNoStep) {
  trace::CaptureInfo info{.duration_ns = 1000 * kMs};
  info.workers.resize(1024);
  PerStepStats stats(info);
  constexpr size_t kShare = PerStepStats::kMaxNames * 9 / 10;  // Of one worker among several.
  std::vector<std::string> names(kShare + 10);
  trace::EventBatch spans;
  for (uint32_t i = 0; i < names.size(); ++i) {
    spans.names.push_back({Kind::kSpan, names[i] = absl::StrCat(i)});
    spans.events.push_back({.start_ns = i + 1, .end_ns = i + 2, .self_ns = 1, .name = i});
  }
  stats.Add(spans);
  // The spans of the first step were let go, so only the second counts.
  spans.names.push_back({Kind::kStep, trace::kStepName});
  for (trace::Event& span : spans.events) span.start_ns += kMs, span.end_ns += kMs;
  const auto step = static_cast<uint32_t>(names.size());
  spans.events.insert(spans.events.begin(), {.start_ns = 0, .end_ns = kMs, .name = step});
  spans.events.push_back({.start_ns = kMs, .end_ns = 3 * kMs, .name = step});
  stats.Add(spans);
  const PerStep per_step = stats.Finish({});
  EXPECT_EQ(per_step.batch_step_ns, std::vector{2 * kMs});
  ASSERT_EQ(per_step.ops.size(), kShare + 1);
  EXPECT_EQ(per_step.ops[0].name, "[other names]");
  EXPECT_EQ(per_step.ops[0].self_ns, 10);
  EXPECT_TRUE(per_step.ops.back().batch_self_ns.empty());
}

TEST(CheckTest, JudgesNoisyPairsOfFiles) {
  NoisySteps times(1);
  for (int pair = 0; pair < 3; ++pair) {
    const Job base{.forward_ns = times.Draw({}, 48 * kMs)};
    EXPECT_EQ(CheckPair(base, {.forward_ns = times.Draw({}, 48 * kMs)}).outcome(),
              Outcome::kPassed);
    const GateResult slower = CheckPair(base, {.forward_ns = times.Draw({}, 53 * kMs)});
    EXPECT_EQ(slower.outcome(), Outcome::kFailed);
    const std::string culprits = Culprits(slower);
    EXPECT_TRUE(culprits.starts_with("forward +") && culprits.ends_with(" ms")) << culprits;
    EXPECT_EQ(std::ranges::count(culprits, ','), 0) << culprits;
  }
}

TEST(CheckTest, MoreRanksAreNoMoreEvidence) {
  NoisySteps times(2);
  const std::vector<double> base = times.Draw({.steps = 100}, 48 * kMs);
  const std::vector<double> now = times.Draw({.steps = 100}, 48 * kMs);
  const auto message = [&](int ranks) {
    return CheckPair({ranks, base}, {ranks, now}).checks[0].message;
  };
  EXPECT_EQ(message(1), message(16));
}

TEST(CheckTest, BlamesTheSlowRankAndNotThoseThatWaitForIt) {
  NoisySteps times(3);
  const std::vector<double> steps = times.Draw({.steps = 100}, 48 * kMs);
  for (const bool lanes : {false, true}) {
    const GateResult result =
        CheckPair({.ranks = 32, .forward_ns = steps, .lanes = lanes},
                  {.ranks = 32, .forward_ns = steps, .slow_load_ns = 8 * kMs, .lanes = lanes});
    EXPECT_EQ(result.outcome(), Outcome::kFailed);
    EXPECT_EQ(Culprits(result), "load_batch +8.00 ms on rank 31");
  }
}

TEST(CheckTest, BlamesACollectiveForASlowerTransfer) {
  const std::vector<double> steps(50, 48 * kMs);
  for (const bool lanes : {false, true}) {
    const GateResult result =
        CheckPair({.forward_ns = steps, .lanes = lanes},
                  {.forward_ns = steps, .transfer_ns = 9 * kMs, .lanes = lanes});
    EXPECT_EQ(Culprits(result), "all_reduce +8.00 ms");
  }
}

TEST(CheckTest, DoesNotPassWhatItCannotCompare) {
  const std::vector<double> steps(50, 48 * kMs);
  EXPECT_EQ(CheckPair({4, steps}, {4, steps}).outcome(), Outcome::kPassed);
  EXPECT_EQ(CheckPair({2, steps}, {4, steps}).outcome(), Outcome::kUnmeasured);
  for (const size_t few : {0, 9}) {
    const Job brief{.forward_ns = std::vector<double>(few, 48 * kMs)};
    EXPECT_EQ(CheckPair(brief, {4, steps}).outcome(), Outcome::kUnmeasured);
    EXPECT_EQ(CheckPair({4, steps}, brief).outcome(), Outcome::kUnmeasured);
  }
}

}  // namespace
}  // namespace profctl::analysis
