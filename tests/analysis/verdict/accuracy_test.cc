// How often the verdict is right about simulated jobs under noise.
//
// PROFCTL_TEST_SEED gives the first seed, and PROFCTL_TEST_CASES how many jobs of each sort to try.
// Each miss prints the arguments with which //tests/support:generate_capture writes its capture.

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "analysis/summary/summary.h"
#include "analysis/thresholds.h"
#include "tests/support/rng.h"
#include "tests/support/simulated_job.h"

namespace profctl::analysis {
namespace {

using testing::FaultKind;
using testing::FaultTruth;
using testing::JobSpec;
using testing::Rng;
using testing::Topology;
using testing::Truth;

#ifdef NDEBUG_SANITIZER
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

// From this cost on, every kind of fault is a finding.
constexpr double kCostlyShare = kLeastDiffuseCost;
constexpr double kPriceTolerance = 0.2;

uint64_t Setting(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): there is one thread.
  return text != nullptr ? std::stoull(text) : otherwise;
}

uint64_t FirstSeed() { return Setting("PROFCTL_TEST_SEED", 1); }
uint64_t Cases(uint64_t usual) {
  return Setting("PROFCTL_TEST_CASES", kSanitized ? usual / 10 : usual);
}

template <typename Enum, size_t kCount>
std::string_view NameOf(Enum value, const std::string_view (&names)[kCount]) {
  return names[static_cast<size_t>(value)];
}

// Most jobs are small, for time.
JobSpec DrawJob(uint64_t seed, Rng rng) {
  const int percentile = rng.For("size").Below(100);
  JobSpec spec{.seed = seed};
  spec.ranks = std::array{4, 4, 8, 8, 12, 16, 16}[rng.For("ranks").Below(7)];
  if (percentile >= 84) spec.ranks = 32;
  if (percentile >= 93) spec.ranks = 64;
  if (percentile >= 97) spec.ranks = 128;
  if (percentile >= 98) spec.ranks = 256;
  spec.steps = 30 + rng.For("steps").Below(spec.ranks > 32 ? 11 : 71);
  spec.topology =
      static_cast<Topology>(rng.For("topology").Below(std::size(testing::kTopologyNames)));
  return spec;
}

JobSpec DrawFaultyJob(uint64_t seed) {
  const auto kind = static_cast<FaultKind>(seed % std::size(testing::kFaultKindNames));
  const Rng rng = Rng(seed).For("faulty");
  const double size =
      kind == FaultKind::kUneven ? rng.Uniform(0.15, 0.3) : rng.LogUniform(0.1, 1.5);
  for (int attempt = 0;; ++attempt) {
    JobSpec spec = DrawJob(seed, rng.For(attempt));
    if (!testing::HasClearTruth(spec.topology, kind, spec.ranks)) continue;
    // Rounded, so that the printed arguments give the same job.
    spec.faults.push_back({kind, std::round(size * 1000) / 1000});
    return spec;
  }
}

struct Case {
  JobSpec spec;
  Truth truth;
  Verdict verdict;
};

Case Judge(const JobSpec& spec) {
  const std::string path = absl::StrCat(::testing::TempDir(), "/accuracy", getpid(), ".pctl");
  Case judged{spec, testing::SimulateJob(spec, path).value()};
  trace::CaptureReader reader = trace::CaptureReader::Open(path).value();
  Summary summary = Summarize(reader).value();
  std::filesystem::remove(path);
  EXPECT_TRUE(summary.losses.empty()) << "seed " << spec.seed << ": " << summary.losses[0];
  EXPECT_EQ(std::ssize(summary.verdict.step_numbers), spec.steps) << "seed " << spec.seed;
  judged.verdict = std::move(summary.verdict);
  return judged;
}

template <typename Ranks>
std::string ListRanks(const Ranks& ranks) {
  if (ranks.size() > 8) return absl::StrCat("[", ranks.size(), " ranks]");
  return absl::StrCat("[", absl::StrJoin(ranks, ","), "]");
}

void PrintMiss(std::string_view what, const Case& judged) {
  const auto& [spec, truth, verdict] = judged;
  const auto describe = [&](const auto& fault, const auto& ranks, const std::string& where,
                            int64_t cost_ns) {
    return absl::StrFormat(
        " %s %s %s %s %.1f%%", NameOf(fault.kind, kFindingKindNames), ListRanks(ranks), where,
        NameOf(fault.cause, kCauseNames),
        100 * static_cast<double>(cost_ns) / static_cast<double>(truth.mean_step_ns));
  };
  std::string line =
      absl::StrFormat("%s: --seed %d --ranks %d --steps %d --topology %s", what, spec.seed,
                      spec.ranks, spec.steps, NameOf(spec.topology, testing::kTopologyNames));
  if (!spec.faults.empty()) {
    const FaultTruth& fault = truth.faults[0];
    absl::StrAppend(
        &line, " --fault ", NameOf(spec.faults[0].kind, testing::kFaultKindNames), " --size ",
        spec.faults[0].size, " | truth:",
        describe(fault, fault.ranks, absl::StrJoin(fault.where, "/"), truth.cost_ns_per_step));
  }
  absl::StrAppend(&line, " | ", NameOf(verdict.status, kVerdictStatusNames), ":");
  for (size_t i = 0; i < std::min<size_t>(verdict.findings.size(), 3); ++i) {
    const Finding& found = verdict.findings[i];
    absl::StrAppend(&line, describe(found, found.workers, found.where, found.cost_ns_per_step),
                    ";");
  }
  std::puts(line.c_str());
}

// A rotating straggler has no one culprit, so the finding must say that it rotates, and name only
// ranks that took a turn. A slow link has two ends, so the finding must name its rank, and may add
// one other that shares a slow transfer with it. For any other fault the ranks must be exact.
bool HasRightRanks(const Finding& found, const FaultTruth& truth) {
  const std::vector<int> ranks(found.workers.begin(), found.workers.end());
  if (truth.kind == FindingKind::kRotatingStraggler) {
    return found.kind == truth.kind && !ranks.empty() && std::ranges::includes(truth.ranks, ranks);
  }
  if (truth.cause == Cause::kTransfer) {
    return ranks.size() <= 2 && std::ranges::includes(ranks, truth.ranks) &&
           std::ranges::includes(truth.neighbours, ranks);
  }
  return ranks == truth.ranks;
}

// Each count but the first is of cases in the one before, and the last three are all of `right`.
struct Score {
  int cases = 0;
  int costly = 0;
  int right = 0;
  int priced = 0;
  int caused = 0;
  int classed = 0;

  void Add(const Score& other) {
    cases += other.cases;
    costly += other.costly;
    right += other.right;
    priced += other.priced;
    caused += other.caused;
    classed += other.classed;
  }
};

Score Grade(const Case& judged) {
  Score score{.cases = 1};
  if (judged.truth.cost_share() < kCostlyShare) return score;
  score.costly = 1;
  const FaultTruth& truth = judged.truth.faults[0];
  const std::vector<Finding>& findings = judged.verdict.findings;
  if (findings.empty() || !HasRightRanks(findings[0], truth)) {
    PrintMiss(findings.empty() ? "silent" : "ranks", judged);
    return score;
  }
  const Finding& found = findings[0];
  if (std::ranges::count(truth.where, found.where) == 0) {
    PrintMiss("span", judged);
    return score;
  }
  score.right = 1;
  const auto cost_ns = static_cast<double>(judged.truth.cost_ns_per_step);
  const double error = std::abs(static_cast<double>(found.cost_ns_per_step) / cost_ns - 1);
  std::vector<std::string_view> wrong;
  const auto check = [&](bool good, std::string_view what) {
    if (!good) wrong.push_back(what);
    return good ? 1 : 0;
  };
  score.priced = check(error <= kPriceTolerance, "price");
  score.caused = check(found.cause == truth.cause, "cause");
  score.classed = check(found.kind == truth.kind, "kind");
  if (!wrong.empty()) PrintMiss(absl::StrJoin(wrong, ", "), judged);
  return score;
}

void PrintScore(std::string_view name, const Score& score) {
  const auto percent = [](int part, int whole) { return whole > 0 ? 100.0 * part / whole : NAN; };
  absl::PrintF("%-20s %6d %7d %11.1f%% %6.1f%% %6.1f%% %6.1f%%\n", name, score.cases, score.costly,
               percent(score.right, score.costly), percent(score.priced, score.right),
               percent(score.caused, score.right), percent(score.classed, score.right));
}

TEST(AccuracyTest, TheFirstFindingNamesAndPricesThePlantedFault) {
  std::map<std::string, Score> rows;
  Score all;
  for (uint64_t i = 0; i < Cases(260); ++i) {
    const JobSpec spec = DrawFaultyJob(FirstSeed() + i);
    const Score score = Grade(Judge(spec));
    all.Add(score);
    rows[absl::StrCat("fault ", NameOf(spec.faults[0].kind, testing::kFaultKindNames))].Add(score);
    rows[absl::StrCat("topology ", NameOf(spec.topology, testing::kTopologyNames))].Add(score);
    rows[absl::StrFormat("ranks %3d", spec.ranks)].Add(score);
  }
  absl::PrintF("%-20s %6s %7s %12s %7s %7s %7s\n", "", "cases", "costly", "ranks, span", "price",
               "cause", "kind");
  for (const auto& [name, score] : rows) PrintScore(name, score);
  PrintScore("all", all);
  if (kSanitized) return;  // Too few cases for a rate.

  EXPECT_GE(all.costly, 0.75 * all.cases);
  EXPECT_GE(all.right, 0.95 * all.costly);
  EXPECT_GE(all.priced, 0.95 * all.right);
  EXPECT_GE(all.caused, 0.95 * all.right);
}

TEST(AccuracyTest, HealthyJobsGetNoFinding) {
  struct Counts {
    int cases = 0;
    int alarms = 0;
    int undecided = 0;
  };
  std::map<std::string_view, Counts> rows;
  for (uint64_t i = 0; i < Cases(200); ++i) {
    const uint64_t seed = FirstSeed() + i;
    const Case judged = Judge(DrawJob(seed, Rng(seed).For("healthy")));
    const bool alarm = !judged.verdict.findings.empty();
    const bool undecided = judged.verdict.status == Verdict::Status::kUndecided;
    if (alarm || undecided) PrintMiss("healthy", judged);
    for (Counts* row :
         {&rows[NameOf(judged.spec.topology, testing::kTopologyNames)], &rows["all"]}) {
      ++row->cases;
      row->alarms += alarm ? 1 : 0;
      row->undecided += undecided ? 1 : 0;
    }
  }
  absl::PrintF("%-20s %6s %7s %10s\n", "", "cases", "alarms", "undecided");
  for (const auto& [name, row] : rows) {
    absl::PrintF("%-20s %6d %7d %10d\n", name, row.cases, row.alarms, row.undecided);
  }
  if (kSanitized) return;

  const Counts& all = rows["all"];
  EXPECT_LE(all.alarms, 0.01 * all.cases);
  EXPECT_LE(all.undecided, 0.05 * all.cases) << "Declining to judge is no way to stay silent.";
}

JobSpec Shorten(JobSpec spec) {
  spec.steps = 2 + Rng(spec.seed).For("short").Below(3);
  return spec;
}

TEST(AccuracyTest, ShortCapturesOfHealthyJobsAreUndecided) {
  const uint64_t cases = Cases(600);
  uint64_t alarms = 0;
  for (uint64_t i = 0; i < cases; ++i) {
    const uint64_t seed = FirstSeed() + i;
    const Case judged = Judge(Shorten(DrawJob(seed, Rng(seed).For("healthy"))));
    EXPECT_NE(judged.verdict.status, Verdict::Status::kHealthy) << "seed " << seed;
    if (judged.verdict.findings.empty()) continue;
    PrintMiss("healthy", judged);
    ++alarms;
  }
  absl::PrintF("%d alarms in %d short captures\n", alarms, cases);
  EXPECT_LE(100 * alarms, cases);
}

TEST(AccuracyTest, ShortCapturesShowAGlaringStraggler) {
  Score all;
  for (uint64_t i = 0; i < Cases(150); ++i) {
    const uint64_t seed = FirstSeed() + i;
    const Rng rng = Rng(seed).For("glaring");
    JobSpec spec = Shorten(DrawJob(seed, rng));
    const FaultKind kind = seed % 2 == 0 ? FaultKind::kBlocked : FaultKind::kCompute;
    if (!testing::HasClearTruth(spec.topology, kind, spec.ranks)) continue;
    spec.faults.push_back({kind, std::round(rng.Uniform(0.7, 1.5) * 1000) / 1000});
    all.Add(Grade(Judge(spec)));
  }
  PrintScore("2 to 4 steps", all);
  if (kSanitized) return;

  EXPECT_GE(all.costly, 0.75 * all.cases);
  EXPECT_GE(all.right, 0.95 * all.costly);
}

}  // namespace
}  // namespace profctl::analysis
