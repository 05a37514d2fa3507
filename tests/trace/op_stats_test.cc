#include "trace/stats/op_stats.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace profctl::trace {
namespace {

TEST(Durations, PercentilesAreExactForFewAndCloseForMany) {
  for (const size_t count : {size_t{1}, size_t{100}, Durations::kMaxExact, size_t{100'000}}) {
    std::mt19937_64 random(count);
    Durations durations;
    std::vector<int64_t> all;
    for (size_t i = 0; i < count; ++i) {
      // The range widens at both ends as they come.
      all.push_back(static_cast<int64_t>(random() >> (i < 2000 ? 40 : 20 + (random() % 44))));
      durations.Add(all.back());
    }
    std::ranges::sort(all);
    EXPECT_EQ(durations.min_ns(), all.front());
    EXPECT_EQ(durations.max_ns(), all.back());
    for (const int percent : {1, 50, 99, 100}) {
      const int64_t exact = all[(((count * percent) + 99) / 100) - 1];
      EXPECT_NEAR(durations.PercentileNs(percent), exact,
                  count <= Durations::kMaxExact ? 0 : exact * 0.004);
    }
  }
}

TEST(OpStats, AddsUpByNameOverWorkersAndKeepsCutSpansOutOfThePercentiles) {
  OpStats stats;
  stats.Add({.worker = 0,
             .names = {{Kind::kSpan, "a"}, {Kind::kMarker, "marker"}, {Kind::kSpan, "unused"}},
             .events = {{.end_ns = 100, .self_ns = 10},
                        {.name = 1},
                        {.end_ns = 1, .self_ns = 1, .cut_end = true}}});
  stats.Add({.worker = 1,
             .names = {{Kind::kSpan, "hung"}, {Kind::kPhase, "a"}},
             .events = {{.end_ns = 300, .self_ns = 30, .name = 1},
                        {.end_ns = 900, .self_ns = 900, .cut_end = true}}});

  const std::vector<OpRow> rows = stats.Rows();
  ASSERT_EQ(rows.size(), 2U);
  EXPECT_EQ(std::tie(rows[0].name, rows[0].min_ns, rows[0].p50_ns), std::tuple("hung", 900, 900));
  const OpRow& a = rows[1];
  EXPECT_EQ(std::tie(a.count, a.cut, a.total_ns, a.self_ns), std::tuple(3U, 1U, 401, 41));
  EXPECT_EQ(std::tie(a.min_ns, a.p50_ns, a.p99_ns, a.max_ns), std::tuple(100, 100, 300, 300));
  EXPECT_EQ(std::tie(a.top_worker, a.top_self_ns), std::tuple(1U, 30));
}

TEST(OpStats, SplitsOnlyTheSpansThatHaveASplitAndKeepsCutOnesOutOfTheMean) {
  OpStats stats;
  stats.Add(
      {.names = {{Kind::kSpan, "a"}, {Kind::kSpan, "b"}, {Kind::kOffCpu, kBlockedName}},
       .events = {
           {.end_ns = 100, .self_ns = 1, .has_split = true, .preempted_ns = 10, .blocked_ns = 30},
           {.end_ns = 300},
           {.end_ns = 5, .cut_end = true, .has_split = true},
           {.end_ns = 7, .name = 1},
           {.name = 2}}});
  const std::vector<OpRow> rows = stats.Rows();
  ASSERT_EQ(rows.size(), 2U);
  EXPECT_EQ(rows[0].mean_ns, 200);
  const TimeSplit split = rows[0].split.value();
  EXPECT_EQ(std::tie(split.running_ns, split.preempted_ns, split.blocked_ns),
            std::tuple(65, 10, 30));
  EXPECT_FALSE(rows[1].split);
}

TEST(OpStats, NamesPastTheLimitShareOneRow) {
  OpStats stats;
  for (size_t i = 0; i < OpStats::kMaxNames + 50; ++i) {
    const std::string name = std::to_string(i);
    stats.Add({.names = {{Kind::kSpan, name}}, .events = {{.end_ns = 1, .self_ns = 1}}});
  }
  const std::vector<OpRow> rows = stats.Rows();
  EXPECT_EQ(rows.size(), OpStats::kMaxNames + 1);
  EXPECT_EQ(std::tie(rows[0].name, rows[0].count), std::tuple(OpStats::kOtherNames, 50U));
}

}  // namespace

}  // namespace profctl::trace
