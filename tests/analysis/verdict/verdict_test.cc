// The verdict's rules, on jobs without noise and on captures that no job would make.

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <limits>
#include <string>
#include <vector>

#include "analysis/summary/summary.h"
#include "tests/support/capture_builder.h"
#include "tests/support/simulated_job.h"

namespace profctl::analysis {
namespace {

using testing::FaultKind;
using testing::JobSpec;
using testing::Topology;
using trace::Kind;
using Status = Verdict::Status;
using Workers = std::vector<size_t>;

constexpr int64_t kMs = 1'000'000;
constexpr int kSteps = 20;

// A tenth of its step is 2 ms.
JobSpec Exact(Topology topology, int ranks, std::vector<testing::Fault> faults = {}) {
  return {.ranks = ranks,
          .steps = kSteps,
          .topology = topology,
          .faults = std::move(faults),
          .step_ns = 20 * kMs,
          .noise = false};
}

bool Within(int64_t value, int64_t expected, int percent) {
  return std::abs(value - expected) * 100 <= expected * percent;
}

class VerdictTest : public ::testing::Test {
 protected:
  void Judge(const JobSpec& spec) {
    truth = testing::SimulateJob(spec, path).value();
    Read();
  }

  void Read() {
    trace::CaptureReader reader = trace::CaptureReader::Open(path).value();
    verdict = Summarize(reader).value().verdict;
  }

  std::string Said() const {
    std::string said;
    for (const Finding& finding : verdict.findings) said += finding.sentence + "\n";
    for (const std::string& caveat : verdict.caveats) said += caveat + "\n";
    return said + "Truth: " + testing::TruthJson(truth);
  }

  void ExpectOnly(FindingKind kind, const Workers& workers, std::string_view where, Cause cause) {
    SCOPED_TRACE(Said());
    EXPECT_EQ(verdict.status, Status::kSlow);
    ASSERT_EQ(verdict.findings.size(), 1);
    const Finding& found = verdict.findings[0];
    EXPECT_EQ(found.kind, kind);
    EXPECT_EQ(found.workers, workers);
    EXPECT_EQ(found.where, where);
    EXPECT_EQ(found.cause, cause);
    EXPECT_PRED3(Within, found.cost_ns_per_step, truth.cost_ns_per_step, 10);
  }

  void ExpectUndecided(std::string_view reason) {
    SCOPED_TRACE(Said());
    EXPECT_EQ(verdict.status, Status::kUndecided);
    EXPECT_TRUE(verdict.findings.empty());
    EXPECT_TRUE(std::ranges::any_of(
        verdict.caveats,
        [&](const std::string& caveat) { return caveat.find(reason) != std::string::npos; }))
        << "No caveat has \"" << reason << "\".";
  }

  // What verdict.h promises of any capture.
  void ExpectConsistent(size_t workers) {
    const size_t steps = verdict.step_numbers.size();
    EXPECT_EQ(verdict.status == Status::kSlow, !verdict.findings.empty());
    EXPECT_TRUE(verdict.status != Status::kUndecided || !verdict.caveats.empty());
    EXPECT_LT(verdict.worst_step, std::max<size_t>(steps, 1));
    ASSERT_EQ(verdict.workers.size(), workers);
    for (const WorkerSteps& worker : verdict.workers) {
      ASSERT_TRUE(worker.steps.empty() || worker.steps.size() == steps);
      for (const StepTimes& step : worker.steps) {
        ASSERT_GE(std::min({step.own_ns, step.waiting_ns, step.transfer_ns}), 0);
        ASSERT_EQ(step.own_ns + step.waiting_ns + step.transfer_ns, step.end_ns - step.start_ns);
      }
    }
    for (const Finding& finding : verdict.findings) {
      EXPECT_GT(finding.cost_ns_per_step, 0);
      EXPECT_LE(finding.cost_ns_per_step, verdict.mean_step_ns);
      EXPECT_LT(finding.worst_step, steps);
      for (const size_t worker : finding.workers) EXPECT_LT(worker, workers);
    }
  }

  const std::string path = ::testing::TempDir() + "/verdict.pctl";
  testing::Truth truth;
  Verdict verdict;
};

TEST_F(VerdictTest, SplitsACollectiveIntoWaitingAndTransfer) {
  Judge(Exact(Topology::kData, 4, {{FaultKind::kBlocked, 0.5, {2}, "read"}}));
  ASSERT_EQ(verdict.step_numbers.size(), kSteps);
  ASSERT_NO_FATAL_FAILURE(ExpectConsistent(4));
  EXPECT_PRED3(Within, verdict.mean_step_ns, truth.mean_step_ns, 1);
  for (size_t rank = 0; rank < 4; ++rank) {
    const auto& [steps, use, peers] = verdict.workers[rank];
    ASSERT_EQ(steps.size(), kSteps);
    const int64_t waiting_ns = rank == 2 ? 0 : 10 * kMs;
    for (const StepTimes& step : steps) {
      EXPECT_EQ(step.waiting_ns, waiting_ns);
      EXPECT_EQ(step.transfer_ns, 1'400'000);
    }
    EXPECT_EQ(use.waiting_ns, kSteps * waiting_ns);
    EXPECT_EQ(use.data_ns > kSteps * 10 * kMs, rank == 2);
    EXPECT_EQ(use.compute_ns + use.waiting_ns + use.transfer_ns + use.data_ns + use.idle_ns,
              steps.back().end_ns - steps.front().start_ns);
  }
}

TEST_F(VerdictTest, BlamesTheLastToArriveAndNotThoseWhoWait) {
  for (const Topology topology : {Topology::kData, Topology::kPytorch, Topology::kUnmarked}) {
    SCOPED_TRACE(testing::kTopologyNames[static_cast<size_t>(topology)]);
    Judge(Exact(topology, 4, {{FaultKind::kBlocked, 0.5, {2}, "read"}}));
    EXPECT_EQ(truth.cost_ns_per_step, 10 * kMs);
    ExpectOnly(FindingKind::kStraggler, {2}, "read", Cause::kBlocked);
    ExpectConsistent(4);
  }
}

// Rank 6 holds up ranks 4, 5 and 7, which are then the last to arrive in their other groups.
TEST_F(VerdictTest, FollowsBlameThroughOverlappingGroups) {
  Judge(Exact(Topology::kTensor, 16, {{FaultKind::kPreempted, 0.3, {6}, "matmul"}}));
  ExpectOnly(FindingKind::kStraggler, {6}, "matmul", Cause::kPreempted);
  ExpectConsistent(16);
}

TEST_F(VerdictTest, FollowsBlameAlongAPipeline) {
  Judge(Exact(Topology::kPipeline, 12, {{FaultKind::kCompute, 0.3, {5}, "norm"}}));
  ExpectOnly(FindingKind::kStraggler, {5}, "norm", Cause::kCompute);
  ExpectConsistent(12);
}

TEST_F(VerdictTest, CountsNoGainTwice) {
  Judge(
      Exact(Topology::kData, 8,
            {{FaultKind::kBlocked, 0.8, {1}, "read"}, {FaultKind::kCompute, 0.3, {5}, "matmul"}}));
  SCOPED_TRACE(Said());
  ASSERT_EQ(verdict.findings.size(), 2);
  const Finding& first = verdict.findings[0];
  const Finding& second = verdict.findings[1];
  EXPECT_EQ(first.workers, Workers{1});
  EXPECT_EQ(first.where, "read");
  EXPECT_EQ(second.workers, Workers{5});
  EXPECT_EQ(second.where, "matmul");
  EXPECT_EQ(truth.cost_ns_per_step, 16 * kMs);
  EXPECT_PRED3(Within, first.cost_ns_per_step + second.cost_ns_per_step, 16 * kMs, 1);
}

TEST_F(VerdictTest, IsSilentOnHealthyJobs) {
  for (size_t topology = 0; topology < std::size(testing::kTopologyNames); ++topology) {
    Judge(Exact(static_cast<Topology>(topology), 8));
    // Without noise, no rank is ever seen to wait in an unmarked collective.
    const bool is_unmarked = static_cast<Topology>(topology) == Topology::kUnmarked;
    EXPECT_EQ(verdict.status, is_unmarked ? Status::kUndecided : Status::kHealthy)
        << testing::kTopologyNames[topology] << Said();
    ExpectConsistent(8);
  }
}

TEST_F(VerdictTest, ComparesRanksWithinTheirRole) {
  Judge(Exact(Topology::kRoles, 8, {{FaultKind::kCompute, 0.2, {1}, "optimizer"}}));
  ExpectOnly(FindingKind::kStraggler, {1}, "optimizer", Cause::kCompute);
  ASSERT_EQ(verdict.workers.size(), 8);
  for (size_t rank = 0; rank < 8; ++rank) {
    EXPECT_EQ(verdict.workers[rank].peers == verdict.workers[0].peers, rank < 4);
  }
}

TEST_F(VerdictTest, DoesNotBlameASlowRankThatNobodyWaitsFor) {
  Judge(Exact(Topology::kRoles, 8, {{FaultKind::kCompute, 0.2, {6}, "score"}}));
  EXPECT_EQ(truth.cost_ns_per_step, 0);
  EXPECT_EQ(verdict.status, Status::kHealthy) << Said();
}

TEST_F(VerdictTest, NamesAnUnbalancedStage) {
  Judge(Exact(Topology::kPipeline, 8, {{FaultKind::kStage, 0.3, {2, 6}, "matmul"}}));
  ExpectOnly(FindingKind::kUnbalancedStage, {2, 6}, "matmul", Cause::kCompute);
}

TEST_F(VerdictTest, NamesAJobThatWaitsForData) {
  Judge(Exact(Topology::kPytorch, 4, {{FaultKind::kInput, 0.5}}));
  ExpectOnly(FindingKind::kInputBound, {0, 1, 2, 3}, "read", Cause::kBlocked);
}

TEST_F(VerdictTest, NamesARareStall) {
  Judge(Exact(Topology::kData, 4, {{FaultKind::kStall, 0.3, {3}, "optimizer"}}));
  ExpectOnly(FindingKind::kStall, {3}, "optimizer", Cause::kBlocked);
}

TEST_F(VerdictTest, NamesTheHotFunctionOnlyFromSamples) {
  JobSpec spec = Exact(Topology::kData, 4, {{FaultKind::kCompute, 0.6, {3}, "decode"}});
  for (const bool samples : {false, true}) {
    spec.samples = samples;
    Judge(spec);
    ASSERT_NO_FATAL_FAILURE(ExpectOnly(FindingKind::kStraggler, {3}, "decode", Cause::kCompute));
    EXPECT_EQ(verdict.findings[0].place.function, samples ? testing::kHotFunction : "");
  }
}

TEST_F(VerdictTest, IsUndecidedOnTooFewSteps) {
  JobSpec spec = Exact(Topology::kData, 4, {{FaultKind::kCompute, 0.1, {1}, "matmul"}});
  spec.steps = 2;
  Judge(spec);
  ExpectUndecided("step");
}

TEST_F(VerdictTest, FewerStepsNeedALargerExcess) {
  struct Case {
    int steps;
    double size;
    bool is_found;
  };
  for (const auto [steps, size, is_found] :
       {Case{5, 0.06, true}, Case{4, 0.06, false}, Case{4, 0.12, true}, Case{3, 0.12, false},
        Case{3, 0.3, true}, Case{2, 0.3, false}, Case{2, 0.7, true}, Case{1, 3, false}}) {
    JobSpec spec = Exact(Topology::kData, 4, {{FaultKind::kBlocked, size, {1}, "read"}});
    spec.steps = steps;
    Judge(spec);
    EXPECT_EQ(verdict.status, is_found ? Status::kSlow : Status::kUndecided)
        << steps << " steps, size " << size << ": " << Said();
  }
}

TEST_F(VerdictTest, JudgesTheEndOfASnapshotThatIsPastTheLimit) {
  // The limit is shared, so idle workers make it small.
  constexpr int kWorkers = 1000;
  constexpr int64_t kCount = 3000;
  testing::CaptureBuilder builder(path, testing::CaptureBuilder::Snapshot());
  for (int i = 0; i < kWorkers; ++i) builder.AddWorker(/*rank=*/-1, 0, (kCount + 1) * kMs);
  builder.AddChunk(0, (kCount + 1) * kMs, [](trace::ChunkEncoder& chunk) {
    chunk.StartSegment({1, 41, "main"}, 0, 0);
    for (int64_t number = 0; number < kCount; ++number) {
      std::string args;
      trace::AppendArg(args, {trace::kStepArg, number});
      chunk.Begin(chunk.Intern({Kind::kStep, trace::kStepName}), number * kMs);
      chunk.AddArgs(trace::Args(args));
      chunk.End((number + 1) * kMs);
    }
  });
  builder.Finish();
  Read();
  ASSERT_GE(verdict.step_numbers.size(), 300);
  EXPECT_LE(verdict.step_numbers.size(), 800);
  EXPECT_EQ(verdict.step_numbers.back(), kCount - 1);
  EXPECT_NE(Said().find("only the last"), std::string::npos) << Said();
}

TEST_F(VerdictTest, JudgesTheSlowestStretchOfACaptureThatIsPastTheLimit) {
  constexpr int kWorkers = 1000;
  constexpr int64_t kCount = 3000;
  constexpr int64_t kSlowFrom = 2200;
  constexpr int64_t kEndNs = 4 * kCount * kMs;
  testing::CaptureBuilder builder(path);
  for (int i = 0; i < kWorkers; ++i) builder.AddWorker(i < 2 ? i : -1, 0, kEndNs);
  for (const int rank : {0, 1}) {
    builder.AddChunk(rank, kEndNs, [rank](trace::ChunkEncoder& chunk) {
      const auto begin = [&chunk](trace::Name name, int64_t ns, const trace::Arg& arg) {
        std::string args;
        trace::AppendArg(args, arg);
        chunk.Begin(chunk.Intern(name), ns);
        chunk.AddArgs(trace::Args(args));
      };
      chunk.StartSegment({1, 41, "main"}, 0, 0);
      for (int64_t number = 0, ns = kMs; number < kCount; ++number) {
        const int64_t late_ns = number >= kSlowFrom ? 3 * kMs : 0;
        begin({Kind::kStep, trace::kStepName}, ns, {trace::kStepArg, number});
        begin({Kind::kCollective, "all_reduce"}, ns + kMs + (rank * late_ns),
              {trace::kSequenceArg, number});
        ns += kMs + late_ns + (kMs / 10);
        chunk.End(ns);
        chunk.End(ns);
      }
    });
  }
  builder.Finish();
  Read();
  ASSERT_EQ(verdict.findings.size(), 1) << Said();
  EXPECT_EQ(verdict.findings[0].workers, Workers{1});
  EXPECT_PRED3(Within, verdict.findings[0].cost_ns_per_step, 3 * kMs, 5);
  EXPECT_NE(Said().find("only the slowest"), std::string::npos) << Said();
}

TEST_F(VerdictTest, IsUndecidedWhereNoStepIsWhole) {
  JobSpec spec = Exact(Topology::kData, 4);
  spec.steps = 0;
  Judge(spec);
  ExpectUndecided("step");
  ExpectConsistent(4);
}

TEST_F(VerdictTest, IsUndecidedWhereClockErrorIsAsLargeAsTheEffect) {
  JobSpec spec = Exact(Topology::kData, 8, {{FaultKind::kCompute, 0.1, {1}, "matmul"}});
  spec.clock_error_ns = 4 * kMs;
  Judge(spec);
  ExpectUndecided("clock");
  ExpectConsistent(8);
}

TEST_F(VerdictTest, DoesNotMistakeAClockForAStraggler) {
  JobSpec spec = Exact(Topology::kData, 8);
  spec.clock_error_ns = 4 * kMs;
  Judge(spec);
  EXPECT_TRUE(verdict.findings.empty()) << Said();
}

// Without its collectives, rank 2 seems to work for longer than the rest.
TEST_F(VerdictTest, IsUndecidedWhereDroppedEventsAreAsLargeAsTheEffect) {
  JobSpec spec = Exact(Topology::kData, 4);
  spec.dropping_rank = 2;
  Judge(spec);
  ExpectUndecided("drop");
  ExpectConsistent(4);
}

TEST_F(VerdictTest, JudgesTheRestWhenARankIsMissing) {
  JobSpec spec = Exact(Topology::kData, 8, {{FaultKind::kBlocked, 0.5, {5}, "read"}});
  spec.unreachable_rank = 2;
  Judge(spec);
  ExpectOnly(FindingKind::kStraggler, {5}, "read", Cause::kBlocked);
  ASSERT_NO_FATAL_FAILURE(ExpectConsistent(8));
  EXPECT_TRUE(verdict.workers[2].steps.empty());
  EXPECT_FALSE(verdict.caveats.empty());
}

TEST_F(VerdictTest, BlamesNobodyForAMissingStraggler) {
  JobSpec spec = Exact(Topology::kData, 8, {{FaultKind::kBlocked, 0.5, {2}, "read"}});
  spec.unreachable_rank = 2;
  Judge(spec);
  EXPECT_TRUE(verdict.findings.empty()) << Said();
  EXPECT_FALSE(verdict.caveats.empty());
}

// Four ranks, each with one thread, on which a test writes what it likes in each of 20 slots.
class OddCaptureTest : public VerdictTest {
 protected:
  static constexpr int kRanks = 4;
  static constexpr int64_t kSlotNs = 10 * kMs;

  // The slot's times count from its start.
  struct Slot {
    trace::ChunkEncoder& chunk;
    int64_t rank;
    int64_t index;

    void Begin(trace::Name name, int64_t ns, std::initializer_list<trace::Arg> args = {}) const {
      chunk.Begin(chunk.Intern(name), (index + 1) * kSlotNs + ns);
      std::string bytes;
      for (const trace::Arg& arg : args) trace::AppendArg(bytes, arg);
      chunk.AddArgs(trace::Args(bytes));
    }
    void End(int64_t ns) const { chunk.End((index + 1) * kSlotNs + ns); }
    void BeginStep(int64_t number) const {
      Begin({Kind::kStep, trace::kStepName}, 0, {{trace::kStepArg, number}});
    }
    void AllReduce(int64_t sequence, int64_t from_ns, int64_t to_ns) const {
      Begin({Kind::kCollective, "all_reduce"}, from_ns,
            {{trace::kGroupArg, std::string_view("dp")}, {trace::kSequenceArg, sequence}});
      End(to_ns);
    }
    void Transfer(std::string_view name, int64_t peer, int64_t from_ns, int64_t to_ns) const {
      Begin({Kind::kCollective, name}, from_ns,
            {{trace::kGroupArg, std::string_view("pp")},
             {trace::kSequenceArg, index},
             {trace::kPeerArg, peer}});
      End(to_ns);
    }
    void Span(std::string_view name, int64_t from_ns, int64_t to_ns) const {
      Begin({Kind::kSpan, name}, from_ns);
      End(to_ns);
    }
    // Rank 1 takes 4 ms longer than the others to come to the all-reduce.
    void StragglingStep(int64_t number, int64_t sequence) const {
      const int64_t arrival_ns = (rank == 1 ? 8 : 4) * kMs;
      BeginStep(number);
      Begin({Kind::kSpan, "work"}, 0);
      End(arrival_ns);
      AllReduce(sequence, arrival_ns, 9 * kMs);
      End(9 * kMs);
    }
  };

  void Write(const std::function<void(const Slot&)>& fill) {
    constexpr int64_t kEndNs = (kSteps + 2) * kSlotNs;
    testing::CaptureBuilder builder(path);
    for (int rank = 0; rank < kRanks; ++rank) {
      builder.AddWorker(rank, 0, kEndNs);
      builder.AddChunk(rank, kEndNs, [&](trace::ChunkEncoder& chunk) {
        chunk.StartSegment({1, 41, "main"}, 0, 0);
        for (int index = 0; index < kSteps; ++index) fill({chunk, rank, index});
      });
    }
    builder.Finish();
    Read();
    ExpectConsistent(kRanks);
  }

  void ExpectNoVictimBlamed() {
    for (const Finding& finding : verdict.findings) {
      EXPECT_EQ(finding.workers, Workers{1}) << finding.sentence;
    }
  }
};

TEST_F(OddCaptureTest, NoSteps) {
  Write([](const Slot& slot) { slot.AllReduce(slot.index, 0, kMs); });
  ExpectUndecided("step");
}

TEST_F(OddCaptureTest, OneSequenceNumberForEveryCollective) {
  for (const int64_t sequence : {int64_t{7}, int64_t{-1}, std::numeric_limits<int64_t>::max()}) {
    Write([&](const Slot& slot) { slot.StragglingStep(slot.index, sequence); });
    ExpectNoVictimBlamed();
  }
}

TEST_F(OddCaptureTest, SequenceNumbersThatDisagreeOrRunBackwards) {
  Write([](const Slot& slot) { slot.StragglingStep(slot.index, slot.index + slot.rank); });
  ExpectNoVictimBlamed();
  Write([](const Slot& slot) {
    slot.StragglingStep(slot.index, slot.rank == 0 ? kSteps - slot.index : slot.index);
  });
  ExpectNoVictimBlamed();
}

TEST_F(OddCaptureTest, HugeStepNumbers) {
  Write([](const Slot& slot) {
    const int64_t number = slot.index < kSteps / 2
                               ? std::numeric_limits<int64_t>::min() + slot.index
                               : std::numeric_limits<int64_t>::max() - (kSteps - 1 - slot.index);
    slot.StragglingStep(number, number);
  });
  EXPECT_EQ(verdict.step_numbers.size(), kSteps);
  ASSERT_EQ(verdict.findings.size(), 1) << Said();
  ExpectNoVictimBlamed();
}

TEST_F(OddCaptureTest, OneNumberForEveryStep) {
  Write([](const Slot& slot) { slot.StragglingStep(0, slot.index); });
  ExpectNoVictimBlamed();
}

TEST_F(OddCaptureTest, StepsOfNoLength) {
  Write([](const Slot& slot) {
    slot.BeginStep(slot.index);
    slot.AllReduce(slot.index, 0, 0);
    slot.End(0);
  });
  EXPECT_TRUE(verdict.findings.empty()) << Said();
}

TEST_F(OddCaptureTest, NestedStepsAndCollectivesWithoutArguments) {
  Write([](const Slot& slot) {
    slot.BeginStep(slot.index);
    slot.Begin({Kind::kStep, trace::kStepName}, 0);
    slot.Begin({Kind::kCollective, "barrier"}, kMs);
    slot.AllReduce(slot.index, 2 * kMs, 3 * kMs);
    for (const int64_t ms : {4, 5, 6}) slot.End(ms * kMs);
  });
  EXPECT_TRUE(verdict.findings.empty()) << Said();
}

// Every rank's first transfer needs its neighbour's second.
TEST_F(OddCaptureTest, ACycleOfSends) {
  for (const bool sends_first : {true, false}) {
    Write([&](const Slot& slot) {
      const auto send = [&](int64_t ns) {
        slot.Transfer("send", (slot.rank + 1) % kRanks, ns, ns + 2 * kMs);
      };
      slot.BeginStep(slot.index);
      if (sends_first) send(kMs);
      slot.Transfer("receive", (slot.rank + kRanks - 1) % kRanks, 3 * kMs, 5 * kMs);
      if (!sends_first) send(5 * kMs);
      slot.End(8 * kMs);
    });
    EXPECT_TRUE(verdict.findings.empty()) << Said();
  }
}

TEST_F(OddCaptureTest, PeersThatCannotBe) {
  Write([](const Slot& slot) {
    slot.BeginStep(slot.index);
    slot.Transfer("send", slot.rank, 0, kMs);
    slot.Transfer("receive", slot.rank, kMs, 2 * kMs);
    slot.Transfer("send", std::numeric_limits<int64_t>::max(), 2 * kMs, 3 * kMs);
    slot.Transfer("receive", -5, 3 * kMs, 4 * kMs);
    slot.End(5 * kMs);
  });
  EXPECT_TRUE(verdict.findings.empty()) << Said();
}

TEST_F(OddCaptureTest, AnUnmarkedWaitBetweenSteps) {
  Write([](const Slot& slot) {
    const int64_t end_ns = (slot.rank == 1 ? 8 : 4) * kMs;
    slot.BeginStep(slot.index);
    slot.Span("work", 0, end_ns);
    slot.End(end_ns);
    slot.Span("barrier", end_ns, kSlotNs);
  });
  ASSERT_EQ(verdict.findings.size(), 1) << Said();
  EXPECT_EQ(verdict.findings[0].workers, Workers{1});
  EXPECT_EQ(verdict.findings[0].where, "work");
}

TEST_F(OddCaptureTest, RanksThatAreSlowBeforeDifferentCollectivesDoNotCancelOut) {
  Write([](const Slot& slot) {
    slot.BeginStep(slot.index);
    for (const int half : {0, 1}) {
      const int64_t from_ns = half * 4 * kMs;
      const int64_t arrival_ns = from_ns + ((slot.rank % 2 == half ? 3 : 1) * kMs);
      slot.Span(half == 0 ? "first" : "second", from_ns, arrival_ns);
      slot.AllReduce((2 * slot.index) + half, arrival_ns, from_ns + (4 * kMs));
    }
    slot.End(8 * kMs);
  });
  ASSERT_EQ(verdict.findings.size(), 2) << Said();
  for (const Finding& finding : verdict.findings) {
    EXPECT_EQ(finding.workers, finding.where == "first" ? (Workers{0, 2}) : (Workers{1, 3}));
    EXPECT_EQ(finding.cost_ns_per_step, 2 * kMs);
  }
}

TEST_F(OddCaptureTest, HalfOfTheRanksAreSlowInEveryOtherStep) {
  Write([](const Slot& slot) {
    const bool slow_step = slot.index % 2 == 0;
    const int64_t arrival_ns = (slow_step && slot.rank >= 2 ? 8 : 4) * kMs;
    const int64_t end_ns = (slow_step ? 9 : 5) * kMs;
    slot.BeginStep(slot.index);
    slot.Span("work", 0, arrival_ns);
    slot.AllReduce(slot.index, arrival_ns, end_ns);
    slot.End(end_ns);
  });
  ASSERT_FALSE(verdict.findings.empty()) << Said();
  EXPECT_EQ(verdict.findings[0].workers, (Workers{2, 3}));
  EXPECT_EQ(verdict.findings[0].cost_ns_per_step, 2 * kMs);
}

TEST_F(OddCaptureTest, AStepThatNeverEndsIsNotHealthy) {
  Write([](const Slot& slot) {
    if (slot.index <= kSteps / 2) slot.BeginStep(slot.index);
    if (slot.index < kSteps / 2) slot.End(9 * kMs);
  });
  EXPECT_EQ(verdict.status, Verdict::Status::kUndecided);
  EXPECT_GE(verdict.cut_step_ns, kSteps / 2 * kSlotNs);
}

}  // namespace
}  // namespace profctl::analysis
