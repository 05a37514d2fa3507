// Which workers of one name are told apart, and which stay one job.

#include "trace/model/jobs.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace profctl::trace {
namespace {

class JobsTest : public ::testing::Test {
 protected:
  WorkerInfo& Add(int32_t rank, int32_t parent_pid, const std::string& host = "a") {
    const auto pid = static_cast<int32_t>(100 + workers.size());
    return workers.emplace_back(WorkerInfo{.host = host,
                                           .pid = pid,
                                           .origin = {.parent_pid = parent_pid},
                                           .rank = rank,
                                           .collectives = {Milestone()}});
  }

  // Returns the workers' jobs, each followed by a comma.
  std::string Jobs() {
    std::vector<WorkerInfo> named = workers;
    notes.clear();
    for (const std::string& note : TellJobsApart(named)) notes += note;
    std::string jobs;
    for (const WorkerInfo& worker : named) jobs += worker.job + ",";
    return jobs;
  }

  std::vector<WorkerInfo> workers;
  std::string notes;
};

TEST_F(JobsTest, AJobWithALauncherOnEachHostStaysOne) {
  Add(0, 1).origin.run = "first";
  Add(1, 2, "b").origin.run = "second";
  EXPECT_EQ(Jobs(), ",,");
  EXPECT_EQ(notes, "");
}

TEST_F(JobsTest, TwoJobsOnTwoHostsAreToldApartOnlyByWhatAWholeJobShares) {
  Add(0, 1), Add(1, 1, "b"), Add(0, 2), Add(1, 2, "b");
  EXPECT_EQ(Jobs(), ",,,,");
  EXPECT_TRUE(notes.starts_with("ranks repeat")) << notes;
  workers[2].world_size = workers[3].world_size = 8;
  EXPECT_EQ(Jobs(), "#1,#1,#2,#2,");
  EXPECT_NE(notes.find("2 jobs by their world size"), std::string::npos) << notes;
}

TEST_F(JobsTest, LaunchersOnOneHostTellJobsApartThoughARankHasDied) {
  Add(0, 1), Add(0, 2), Add(1, 1);
  workers.push_back({.status = WorkerStatus::kUnreachable});
  EXPECT_EQ(Jobs(), "#1,#2,#1,,");
}

TEST_F(JobsTest, ARunTellsJobsApartWhoseRanksEachHaveAWrapper) {
  for (int i = 0; i < 4; ++i) Add(i / 2, i + 1).origin.run = i % 2 == 0 ? "x" : "y";
  EXPECT_EQ(Jobs(), "#1,#2,#1,#2,");
}

TEST_F(JobsTest, RanksThatOneOfThemForkedBelongTogether) {
  Add(0, 1), Add(0, 1), Add(1, 101), Add(1, 100);
  EXPECT_EQ(Jobs(), "#1,#2,#2,#1,");
  for (WorkerInfo& worker : workers) worker.rank = -1;
  EXPECT_EQ(Jobs(), "#1,#2,#2,#1,");
  for (WorkerInfo& worker : workers) worker.job = "x";
  EXPECT_EQ(Jobs(), "x,x,x,x,");
}

TEST_F(JobsTest, WorkersThatOneShellStartedAreNotGuessedAt) {
  Add(0, 1), Add(1, 1), Add(0, 1), Add(1, 1);
  EXPECT_EQ(Jobs(), ",,,,");
  EXPECT_TRUE(notes.starts_with("ranks repeat")) << notes;
  for (WorkerInfo& worker : workers) worker.rank = -1;
  EXPECT_EQ(Jobs(), ",,,,");
  EXPECT_EQ(notes, "");
}

TEST_F(JobsTest, ANewNameIsNotAnotherJobs) {
  Add(0, 1), Add(0, 2), Add(0, 3).job = "#1";
  EXPECT_EQ(Jobs(), "#2,#3,#1,");
}

}  // namespace
}  // namespace profctl::trace
