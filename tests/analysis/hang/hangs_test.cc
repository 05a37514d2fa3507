// The rules for hangs and for grouping stacks, on snapshots that are built here.

#include "analysis/hang/hangs.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>
#include <limits>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "analysis/hang/stack_groups.h"
#include "analysis/hang/stacks_text.h"
#include "analysis/worker_names.h"
#include "trace/chunk/chunk_format.h"

namespace profctl::analysis {
namespace {

using trace::Kind;
using trace::Milestone;
using trace::RunState;
using trace::WorkerInfo;
using trace::WorkerStatus;
using Ranks = std::vector<int32_t>;

constexpr int64_t kMs = 1'000'000;
constexpr int64_t kS = 1000 * kMs;

class HangsTest : public ::testing::Test {
 protected:
  // Every rank has been in step 100 and in all_reduce #812 for `age_ns`.
  void Start(int world, int64_t age_ns = 42 * kS, int64_t step_ns = 10 * kMs) {
    age = age_ns;
    info = {.snapshot = true};
    for (int rank = 0; rank < world; ++rank) {
      info.workers.push_back({.address = "host:" + std::to_string(rank),
                              .pid = 7,
                              .rank = rank,
                              .world_size = world,
                              .step = In("step", 100, ""),
                              .collectives = {In("all_reduce", 812)},
                              .steps_entered = 101,
                              .recent_step_ns = std::vector<int64_t>(64, step_ns),
                              .categories = trace::kStepCategory});
    }
  }

  Milestone In(std::string name, int64_t number, std::string group = "dp",
               int32_t peer = -1) const {
    return {number, std::move(name), std::move(group), peer, age, true};
  }

  Milestone Left(std::string name, int64_t number, std::string group = "dp",
                 int32_t peer = -1) const {
    return {number, std::move(name), std::move(group), peer, age, false, age};
  }

  WorkerInfo& Rank(int rank) { return info.workers[rank]; }
  void MakeLate(int rank) { Rank(rank).collectives = {Left("all_reduce", 811)}; }

  void Fail(int rank, WorkerStatus status) {
    Rank(rank) = {.address = Rank(rank).address, .status = status};
  }

  void Define(const std::string& group, const Ranks& ranks) {
    for (const int32_t rank : ranks) Rank(rank).groups[group] = ranks;
  }

  trace::ThreadState& Block(int rank, std::string native, const std::string& span = "") {
    trace::ThreadState& thread =
        Rank(rank).threads.emplace_back(trace::ThreadState{.tid = 7,
                                                           .state = RunState::kBlocked,
                                                           .system_call = "read",
                                                           .native_stack = std::move(native),
                                                           .leads = true});
    if (!span.empty()) thread.open_spans = {{"step", Kind::kStep, age}, {span, Kind::kPhase, age}};
    return thread;
  }

  // Runs the analysis, and returns the text of all findings and caveats.
  std::string Judge(Activity activity = Activity::kNothing) {
    verdict = {};
    AddHangs(info, std::vector(info.workers.size(), activity), verdict);
    std::string said;
    for (const Finding& finding : verdict.findings) said += finding.sentence;
    for (const std::string& caveat : verdict.caveats) said += caveat;
    return said;
  }

  const Finding& ExpectHang(HangKind kind, const Ranks& ranks, const Ranks& waiting,
                            std::string_view words = "") {
    const std::string said = Judge();
    SCOPED_TRACE(said);
    EXPECT_EQ(verdict.status, Verdict::Status::kHung);
    EXPECT_EQ(verdict.findings.size(), 1);
    const Hang hang = verdict.findings.at(0).hang.value_or(Hang());
    EXPECT_EQ(hang.kind, kind);
    EXPECT_EQ(hang.ranks, ranks);
    EXPECT_EQ(hang.waiting_ranks, waiting);
    EXPECT_NE(said.find(words), std::string::npos);
    return verdict.findings[0];
  }

  void ExpectCaveat(std::string_view words) {
    const std::string said = Judge();
    EXPECT_TRUE(verdict.findings.empty()) << said;
    EXPECT_NE(said.find(words), std::string::npos) << said;
  }

  int64_t age = 0;
  trace::CaptureInfo info;
  Verdict verdict;
};

TEST_F(HangsTest, ALateRankThatGoesOnBeginningSpansIsNotHung) {
  Start(2);
  MakeLate(0);
  Block(0, "Evaluate()", "evaluate").open_spans.push_back({"eval_batch", Kind::kSpan, 10 * kMs});
  ExpectCaveat("`evaluate`");
}

TEST_F(HangsTest, ASurvivorWhoseCollectiveFailedIsNotBlamedWithTheDeadRank) {
  Start(3);
  MakeLate(0);
  Fail(1, WorkerStatus::kUnreachable);
  ExpectHang(HangKind::kUnresponsive, {1}, {2});
}

TEST_F(HangsTest, ACycleStaysOneWhereOnlySomeRanksKnowTheirSpans) {
  Start(2);
  Rank(0).collectives = {In("all_reduce", 812), Left("barrier", 4, "tp")};
  Rank(1).collectives = {In("barrier", 5, "tp"), Left("all_reduce", 811)};
  Block(0, "Exchange()").open_spans = {{"all_reduce", Kind::kCollective, age}};
  Block(1, "Exchange()");
  ExpectHang(HangKind::kCycle, {0, 1}, {});
}

TEST_F(HangsTest, NamesTheRankThatNeverArrivedAndItsSpan) {
  Start(4);
  MakeLate(2);
  Block(2, "read\nLoad()\nmain", "load_batch").open_spans.push_back({"retry", Kind::kSpan, 2 * kS});
  const Finding& found = ExpectHang(HangKind::kNeverArrived, {2}, {0, 1, 3});
  EXPECT_EQ(found.sentence,
            "ranks 0, 1 and 3 have waited 42.0 s in `all_reduce` #812 of group dp; rank 2 never "
            "entered it and has been in `load_batch` for 42.0 s, blocked in `read`.");
  EXPECT_EQ(found.where, "load_batch");
  EXPECT_EQ(found.cause, Cause::kBlocked);
  EXPECT_EQ(found.workers, std::vector<size_t>{2});
}

TEST_F(HangsTest, WithoutSpansThePlaceIsTheInnermostFunctionOfTheJob) {
  Start(2);
  MakeLate(1);
  trace::ThreadState& thread =
      Block(1, "libc.so.6+0x8f0\npthread_mutex_lock\nvoid std::lock<A>(A&)\njob::Lock()\nmain");
  EXPECT_EQ(ExpectHang(HangKind::kNeverArrived, {1}, {0}).where, "job::Lock()");
  thread.python_stack =
      "Condition.wait (threading.py:3)\nQueue.get (queue.py:1)\nnext_batch (job.py:9)";
  EXPECT_EQ(ExpectHang(HangKind::kNeverArrived, {1}, {0}).where, "next_batch");
}

TEST_F(HangsTest, AThreadThatKeepsTheGilFromTheLeadingOneIsThePlace) {
  Start(2);
  MakeLate(1);
  Block(1, "pthread_cond_timedwait\ntake_gil").python_stack = "train (job.py:1)";
  Rank(1).threads.push_back({.tid = 8,
                             .state = RunState::kRunning,
                             .python_stack = "match (log.py:2)",
                             .holds_gil = true});
  EXPECT_EQ(ExpectHang(HangKind::kNeverArrived, {1}, {0}, "running with the GIL").where, "match");
  EXPECT_EQ(verdict.findings[0].cause, Cause::kCompute);
  Rank(1).threads[0].native_stack = "read";
  EXPECT_EQ(ExpectHang(HangKind::kNeverArrived, {1}, {0}).where, "train");
}

TEST_F(HangsTest, LateRanksShareAFindingWhereTheyShareAPlace) {
  Start(5);
  for (const int rank : {1, 3, 4}) MakeLate(rank);
  for (const int rank : {1, 3, 4}) Block(rank, "read", rank == 4 ? "decode" : "load_batch");
  Judge();
  ASSERT_EQ(verdict.findings.size(), 2);
  EXPECT_EQ(verdict.findings[0].workers, (std::vector<size_t>{1, 3}));
  EXPECT_EQ(verdict.findings[1].where, "decode");
}

TEST_F(HangsTest, ARankThatWaitsInAnotherGroupIsNotBlamed) {
  Start(4);
  Define("dp", {0, 1, 2});
  Define("tp", {2, 3});
  Rank(2).collectives = {In("all_gather", 5, "tp"), Left("all_reduce", 811)};
  Rank(3).collectives = {Left("all_gather", 4, "tp")};
  ExpectHang(HangKind::kNeverArrived, {3}, {0, 1, 2}, "that also holds up ranks 0 and 1");
}

TEST_F(HangsTest, FollowsSendsAndReceivesAlongAPipeline) {
  Start(4);
  Rank(0).collectives = {In("send", 9, "pp", 1)};
  Rank(1).collectives = {Left("receive", 8, "pp", 0), Left("send", 7, "pp", 2)};
  Rank(2).collectives = {In("receive", 8, "pp", 1), Left("send", 7, "pp", 3)};
  Rank(3).collectives = {In("receive", 8, "pp", 2)};
  ExpectHang(HangKind::kNeverArrived, {1}, {0, 2, 3},
             " rank 1 of group pp; rank 1 never entered the ");
}

TEST_F(HangsTest, AMismatchBlamesTheMinorityOrOnATieBothSides) {
  Start(4, 1100 * kMs, 60 * kS);
  Rank(2).collectives = {In("broadcast", 812)};
  EXPECT_EQ(ExpectHang(HangKind::kMismatch, {2}, {0, 1, 3}, "rank 2 entered `broadcast`").where,
            "broadcast");
  Rank(3).collectives = {In("broadcast", 812)};
  ExpectHang(HangKind::kMismatch, {0, 1, 2, 3}, {},
             "ranks 0 and 1 entered `all_reduce`; ranks 2 and 3 entered `broadcast`");
}

TEST_F(HangsTest, ACycleIsProofAndLeavesOutThoseThatOnlyWaitForIt) {
  Start(4, 1100 * kMs, 60 * kS);
  for (const int rank : {0, 1, 2}) {
    Define("pair" + std::to_string(rank), {rank, (rank + 1) % 3});
    Rank(rank).collectives = {In("barrier", 0, "pair" + std::to_string(rank))};
  }
  ExpectHang(HangKind::kCycle, {0, 1, 2}, {3}, "rank 1 is in `barrier` #0 of group pair1");
}

TEST_F(HangsTest, ACycleBetweenGroupsOfAllBlamesTheMinority) {
  Start(4);
  Rank(2).collectives = {In("barrier", 3, "world"), Left("all_reduce", 811)};
  ExpectHang(HangKind::kCycle, {2}, {0, 1, 3});
}

TEST_F(HangsTest, AReceiveThatIsOpenInTheBackgroundMakesNoCycle) {
  Start(2);
  Rank(1).collectives = {In("gloo:recv", 3, "pp", 0), Left("all_reduce", 811)};
  Block(0, "futex\nc10d::Work::wait()\nmain");
  Block(1, "read\nLoad()\nmain");
  EXPECT_EQ(ExpectHang(HangKind::kNeverArrived, {1}, {0}).where, "Load()");
}

TEST_F(HangsTest, InfersTheRankOfAnAddressThatDoesNotAnswer) {
  Start(4, 1100 * kMs);
  Fail(2, WorkerStatus::kTimeout);
  EXPECT_EQ(ExpectHang(HangKind::kUnresponsive, {2}, {0, 1, 3}, "(host:2 timed out): it is stopped")
                .workers,
            std::vector<size_t>{2});
  for (WorkerInfo& worker : info.workers) worker.world_size = -1;
  Fail(3, WorkerStatus::kUnreachable);
  ExpectHang(HangKind::kUnresponsive, {2, 3}, {0, 1}, "they are stopped, dead or cut off");
}

TEST_F(HangsTest, ARankThatIsAbsentMayJustNotHaveBeenAsked) {
  Start(4, 1100 * kMs);
  info.workers.pop_back();
  EXPECT_EQ(Judge(), "");
  Start(4);
  info.workers.pop_back();
  EXPECT_TRUE(ExpectHang(HangKind::kUnresponsive, {3}, {0, 1, 2}, "not among the addresses")
                  .workers.empty());
  MakeLate(1);
  ExpectHang(HangKind::kNeverArrived, {1}, {0, 2});
}

TEST_F(HangsTest, RanksThatWereLeftOutAreNotCalledUnresponsive) {
  Start(4);
  info.workers.resize(2);
  info.wanted_ranks = {{0, 1}};
  ExpectHang(HangKind::kLeftOut, {2, 3}, {0, 1}, "--ranks left out ranks 2 and 3");
  info.wanted_ranks = {{0, 1}, {3, 9}};
  ExpectHang(HangKind::kUnresponsive, {3}, {0, 1}, "rank 3 is not in the capture");
  info.workers.push_back({.address = "host:3", .status = WorkerStatus::kTimeout});
  EXPECT_EQ(
      ExpectHang(HangKind::kUnresponsive, {3}, {0, 1}, "(host:3 timed out): it is stopped").workers,
      std::vector<size_t>{2});
  info.workers.pop_back();
  MakeLate(1);
  ExpectHang(HangKind::kNeverArrived, {1}, {0});
}

TEST_F(HangsTest, AFailedAddressDoesNotMakeASlowJobHung) {
  Start(3, 2900 * kMs, 3 * kS);
  Fail(2, WorkerStatus::kUnreachable);
  ExpectCaveat("not yet long enough");
}

TEST_F(HangsTest, AmongDumpsTheOneThatDiedFirstIsBlamedUnlessTheJobHadHung) {
  Start(3);
  for (WorkerInfo& worker : info.workers) worker.signal = SIGTERM, worker.end_ns = 50 * kS;
  MakeLate(1);
  Rank(2).end_ns = 45 * kS;
  ExpectHang(HangKind::kNeverArrived, {1}, {0, 2});
  Rank(1).signal = SIGSEGV;
  Rank(1).end_ns = 8 * kS;
  Rank(1).step = Milestone{.age_ns = kMs, .inside = true};
  Block(1, "Decode()", "load_batch");
  ExpectHang(HangKind::kUnresponsive, {1}, {0, 2}, "rank 1 died of SIGSEGV in `load_batch`");
}

TEST_F(HangsTest, AllInsideTheSameCollective) {
  Start(3);
  EXPECT_EQ(ExpectHang(HangKind::kInCollective, {0, 1, 2}, {}, "every member has entered").where,
            "all_reduce");
  Block(1, "ioctl").state = RunState::kUninterruptible;
  ExpectHang(HangKind::kInCollective, {1}, {0, 2});
}

TEST_F(HangsTest, StuckWithNoCollective) {
  Start(4);
  for (int rank = 0; rank < 4; ++rank) {
    Rank(rank).collectives.clear();
    Block(rank, "read", rank == 1 ? "load_batch" : "exchange");
  }
  EXPECT_EQ(ExpectHang(HangKind::kStuck, {1}, {0, 2, 3}).where, "load_batch");
  Start(1);
  Rank(0).collectives.clear();
  ExpectHang(HangKind::kStuck, {0}, {}, "rank 0 has stood still in step 100 for 42.0 s");
  Block(0, "read", "evaluate").open_spans.push_back({"batch", Kind::kSpan, kMs});
  ExpectCaveat("other work");
}

TEST_F(HangsTest, AJobThatHasFinishedOrIdlesIsNotHung) {
  Start(3);
  for (WorkerInfo& worker : info.workers)
    worker.step = Left("step", 100), worker.collectives = {Left("all_reduce", 812)};
  Rank(0).collectives.push_back(Left("send", 4, "log", 1));
  EXPECT_EQ(Judge(), "");
  // PyTorch's last step never ends.
  for (WorkerInfo& worker : info.workers)
    worker.step = In("step", 100), worker.collectives = {Left("gloo:all_reduce", 812)};
  ExpectCaveat("the end of training");
}

TEST_F(HangsTest, AsynchronousCollectivesShowInTheCounts) {
  Start(3);
  Rank(0).collectives = {In("gloo:all_reduce", 813)};
  Rank(1).collectives = {In("gloo:all_reduce", 812)};
  Rank(2).collectives = {Left("gloo:all_reduce", 811)};
  ExpectHang(HangKind::kNeverArrived, {2}, {0, 1});
  for (int rank = 0; rank < 3; ++rank)
    Rank(rank).collectives = {Left("nccl:all_reduce", 815 - (2 * rank))};
  ExpectHang(HangKind::kNeverArrived, {2}, {0, 1}, "after starting `nccl:all_reduce`");
  for (int rank = 0; rank < 3; ++rank)
    Rank(rank).collectives = {Left(rank == 1 ? "nccl:broadcast" : "nccl:all_reduce", 815)};
  ExpectHang(HangKind::kMismatch, {1}, {0, 2});
  Fail(1, WorkerStatus::kUnreachable);
  ExpectHang(HangKind::kUnresponsive, {1}, {0, 2});
}

TEST_F(HangsTest, TheWaitIsJudgedByTheJobsOwnSteps) {
  const auto is_hung = [this](int64_t wait_ns, const std::vector<int64_t>& steps_ns) {
    Start(2, wait_ns);
    MakeLate(1);
    Block(1, "read");
    for (WorkerInfo& worker : info.workers)
      worker.recent_step_ns = steps_ns, worker.steps_entered = steps_ns.size() + 1;
    Judge();
    return verdict.status == Verdict::Status::kHung;
  };
  const std::vector<int64_t> fast(20, 10 * kMs);
  EXPECT_FALSE(is_hung(1900 * kMs, fast));
  EXPECT_TRUE(is_hung(2100 * kMs, fast));
  EXPECT_FALSE(is_hung(2900 * kMs, std::vector(20, 3 * kS)));
  EXPECT_EQ(verdict.caveats.size(), 1);
  EXPECT_TRUE(is_hung(10 * kS, std::vector(20, 3 * kS)));
  EXPECT_TRUE(is_hung(2100 * kMs, {300 * kS, 10 * kMs}));
  EXPECT_TRUE(is_hung(31 * kS, {300 * kS}));
  EXPECT_FALSE(is_hung(2900 * kMs, {}));
  EXPECT_TRUE(is_hung(11 * kS, {}));
  std::vector<int64_t> with_checkpoint = fast;
  with_checkpoint[10] = 20 * kS;
  EXPECT_FALSE(is_hung(21 * kS, with_checkpoint));
}

TEST_F(HangsTest, ARankThatSleepsOrComputesGetsLongerThanOneThatIsBlocked) {
  const auto late_for = [this](int64_t wait_ns) -> trace::ThreadState& {
    Start(2, wait_ns);
    MakeLate(0);
    return Block(0, "main");
  };
  late_for(3 * kS);
  ExpectHang(HangKind::kNeverArrived, {0}, {1});
  late_for(3 * kS).system_call = "clock_nanosleep";
  ExpectCaveat("rank 0 has not entered it and is in `main`");
  ExpectCaveat("run `profctl snapshot` in a few seconds");
  late_for(3 * kS).state = RunState::kRunning;
  ExpectCaveat("may be a pause");
  late_for(5 * kS).system_call = "clock_nanosleep";
  ExpectHang(HangKind::kNeverArrived, {0}, {1});
  late_for(5 * kS).state = RunState::kRunning;
  ExpectHang(HangKind::kNeverArrived, {0}, {1});
}

TEST_F(HangsTest, AFirstCheckpointIsNoHangForMinutes) {
  const trace::ThreadState saving[] = {
      {.state = RunState::kUninterruptible, .system_call = "write"},
      {.state = RunState::kBlocked, .system_call = "fsync"},
      {.state = RunState::kRunning, .native_stack = "__write\nmain"},
      {.state = RunState::kRunning, .native_stack = "memcpy\njob::SaveModel(int)\nmain"},
      {.state = RunState::kRunning, .python_stack = "_save (serialization.py:9)\nmain (a.py:1)"},
      {.state = RunState::kBlocked, .open_spans = {{"write checkpoint", Kind::kSpan, 42 * kS}}},
  };
  const trace::ThreadState hung[] = {
      {.state = RunState::kBlocked, .system_call = "write"},  // To a full pipe.
      {.state = RunState::kBlocked, .native_stack = "read\n_PyEval_EvalFrameDefault"},
      {.state = RunState::kBlocked, .python_stack = "checkpoint (checkpoint.py:4)"},
      {.state = RunState::kBlocked, .python_stack = "train_and_evaluate (save.py:4)"},
      {.state = RunState::kStopped, .python_stack = "save (a.py:4)"},
  };
  const auto late_in = [this](const trace::ThreadState& thread, int64_t wait_ns) {
    Start(2, wait_ns);
    MakeLate(0);
    Rank(0).threads.emplace_back(thread).tid = 7;
  };
  for (const trace::ThreadState& thread : saving) {
    late_in(thread, 42 * kS);
    ExpectCaveat("looks like a checkpoint");
    late_in(thread, 600 * kS);
    ExpectHang(HangKind::kNeverArrived, {0}, {1});
  }
  for (const trace::ThreadState& thread : hung) {
    late_in(thread, 42 * kS);
    ExpectHang(HangKind::kNeverArrived, {0}, {1});
  }
}

TEST_F(HangsTest, RanksThatStandStillDuringACheckpointAreNotStuck) {
  Start(3);
  for (int rank = 0; rank < 3; ++rank) {
    Rank(rank).collectives.clear();
    Block(rank, "read", rank == 1 ? "exchange" : "save");
  }
  ExpectCaveat("looks like a checkpoint");
}

TEST_F(HangsTest, ARecordedWaitShowsWhatACallThatReturnedCannot) {
  Start(3);
  for (int rank = 0; rank < 3; ++rank) {
    Rank(rank).collectives = {Left("nccl:all_reduce", 815)};
    Block(rank, "futex").open_spans = {{"wait", Kind::kWait, 30 * kS, 815, "dp"}};
  }
  ExpectHang(HangKind::kInCollective, {0, 1, 2}, {}, "every member has entered");
  Rank(2).collectives = {Left("nccl:all_reduce", 814)};
  Rank(2).threads[0].open_spans.clear();
  ExpectHang(HangKind::kNeverArrived, {2}, {0, 1}, "have waited 30.0 s in `nccl:all_reduce` #815");
}

TEST_F(HangsTest, AnyBackendThatOnlyQueuesIsTreatedAsNcclIs) {
  Start(2);
  Rank(0).collectives = {Left("xccl:all_reduce", 0)};
  Rank(1).collectives.clear();
  ExpectHang(HangKind::kNeverArrived, {1}, {0}, "after starting `xccl:all_reduce`");
}

TEST_F(HangsTest, RanksThatRepeatAreNotMatched) {
  Start(4);
  for (int i = 0; i < 4; ++i) Rank(i).rank = i % 2, Rank(i).world_size = 2;
  MakeLate(3);
  ExpectCaveat("ranks repeat");
}

TEST_F(HangsTest, ARankThatAdvancesElsewhereIsNotHung) {
  Start(2);
  MakeLate(1);
  Rank(1).step = Milestone{.number = 900, .age_ns = kMs, .inside = true};
  ExpectCaveat("as long as there is progress");
}

TEST_F(HangsTest, APlainCaptureCountsItsOwnLengthIfNothingAdvanced) {
  Start(2, 100 * kMs);
  MakeLate(1);
  info.snapshot = false;
  for (WorkerInfo& worker : info.workers) worker.end_ns = 5 * kS;
  ExpectHang(HangKind::kNeverArrived, {1}, {0}, "has waited 5.10 s");
  EXPECT_EQ(Judge(Activity::kStepsOrCollectives), "");
  EXPECT_NE(Judge(Activity::kSpans).find("as long as there is progress"), std::string::npos);
  EXPECT_TRUE(verdict.findings.empty());
  // The end of a collective that began earlier is not recorded, so the job may have finished.
  Rank(1).collectives = Rank(0).collectives;
  Judge();
  EXPECT_TRUE(verdict.findings.empty());
}

TEST_F(HangsTest, JobsAreKeptApart) {
  Start(2);
  for (WorkerInfo& worker : info.workers)
    worker.rank = 0, worker.world_size = 1, worker.job = worker.address;
  Rank(0).step = Left("step", 3);
  MakeLate(0);
  EXPECT_EQ(ExpectHang(HangKind::kInCollective, {0}, {}).workers, std::vector<size_t>{1});
}

TEST_F(HangsTest, AThousandRanksTakeAShortSentenceAndAScreenOfStacks) {
  Start(1024);
  MakeLate(512);
  for (int rank = 0; rank < 1024; ++rank) {
    Block(rank, rank == 512 ? "read\nLoad()" : "recv\nMeet()");
    for (uint32_t i = 0; i < 40; ++i) {
      Rank(rank).threads.push_back({.tid = 8 + i,
                                    .state = RunState::kBlocked,
                                    .native_stack = "Idle\x1b" + std::to_string(i)});
    }
  }
  EXPECT_EQ(Judge(),
            "ranks 0-511 and 513-1023 have waited 42.0 s in `all_reduce` #812 of group dp; rank "
            "512 never entered it and is in `Load()`, blocked in `read`.");
  const std::vector<StackGroup> groups = GroupStacks(info, verdict);
  ASSERT_EQ(groups.size(), 42);
  EXPECT_EQ(DescribeStackGroup(info, groups[0]), "rank 512, thread 7: blocked in `read`");
  EXPECT_EQ(groups[1].threads.size(), 1023);
  EXPECT_EQ(groups[2].role, StackGroup::Role::kIdle);
  const std::string text = StacksText(info, groups);
  EXPECT_LE(std::ranges::count(text, '\n'), 30);
  EXPECT_EQ(text.find('\x1b'), std::string::npos);
}

TEST_F(HangsTest, AnyProgressGivesFewFindingsWithValidWorkers) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto pick = [&random]<typename T>(std::initializer_list<T> all) {
    return all.begin()[random() % all.size()];
  };
  const auto time = [&] {
    return pick({int64_t{0}, -kS, 3 * kS, 99 * kS, 2 * (trace::kMaxTimeNs - 1)});
  };
  const auto rank = [&] { return pick({-1, -7, 0, 1, 2, 3, 9}); };
  size_t hung = 0;
  for (int round = 0; round < 2000; ++round) {
    Start(4);
    info.snapshot = round % 4 != 0;
    for (WorkerInfo& worker : info.workers) {
      if (random() % 4 == 0) worker.rank = rank();
      if (random() % 4 == 0) worker.step.reset();
      if (random() % 8 == 0) worker.status = pick({WorkerStatus::kLost, WorkerStatus::kBusy});
      if (random() % 8 == 0) worker.signal = rank(), worker.end_ns = 9 * kS;
      if (round % 500 == 0) worker.world_size = std::numeric_limits<int32_t>::max();
      worker.groups["b"] = {rank(), rank(), rank()};
      worker.collectives.resize(random() % 4);
      for (Milestone& each : worker.collectives) {
        each = {pick({0, 1, 2}),  pick({"send", "recv", "nccl:x", "gloo:recv"}),
                pick({"a", "b"}), pick({-1, -1, rank()}),
                time(),           random() % 2 == 0,
                time(),           time()};
      }
    }
    EXPECT_LT(Judge().size(), 4000);
    for (const Finding& finding : verdict.findings) {
      ++hung;
      EXPECT_FALSE(finding.hang.value_or(Hang()).ranks.empty());
      for (const size_t worker : finding.workers) EXPECT_LT(worker, info.workers.size());
    }
  }
  EXPECT_GT(hung, 100);
}

TEST(NameRanksTest, CountsWhatItDoesNotName) {
  EXPECT_EQ(NameRanks({{4}, {2}, {0}, {6}, {8}}), "ranks 0, 2, 4, 6 and 8");
  EXPECT_EQ(NameRanks({{4}, {2}, {0}, {6}, {8}, {9}}), "ranks 0, 2, 4, 6 and 2 more");
  EXPECT_EQ(NameRanks({{-1, "a:1"}, {-1, "b:1"}}), "a:1 and b:1");
}

}  // namespace
}  // namespace profctl::analysis
