#include "analysis/model/step_grid.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "absl/container/flat_hash_map.h"
#include "analysis/thresholds.h"

namespace profctl::analysis {
namespace {

using Rows = std::vector<std::vector<Step>>;

// Steps that overlap, as on several threads, are left out but for the first.
std::vector<Step> InOrder(std::vector<Step> steps, int64_t until_ns) {
  std::ranges::stable_sort(steps, {}, &Step::start_ns);
  int64_t last_ns = 0;
  std::erase_if(steps, [&](const Step& step) {
    if (step.start_ns < last_ns || step.end_ns > until_ns) return true;
    last_ns = step.end_ns;
    return false;
  });
  return steps;
}

Rows WithCommonNumbers(Rows rows) {
  struct Seen {
    size_t rows = 0;
    size_t steps = 0;
  };
  absl::flat_hash_map<int64_t, Seen> seen;
  for (size_t row = 0; row < rows.size(); ++row) {
    for (const Step& step : rows[row]) {
      Seen& number = seen[step.number];
      if (number.rows == row) ++number.rows;
      ++number.steps;
    }
  }
  for (std::vector<Step>& steps : rows) {
    std::erase_if(steps, [&](const Step& step) {
      return seen[step.number].rows != rows.size() || seen[step.number].steps != rows.size();
    });
  }
  return rows;
}

// Whether the middle step has a moment at which every worker is in it, or in the gap before it.
bool RunTogether(const Rows& rows, int64_t clock_error_ns) {
  const size_t middle = rows[0].size() / 2;
  int64_t from_ns = 0;
  int64_t to_ns = trace::kMaxTimeNs;
  for (const std::vector<Step>& steps : rows) {
    from_ns = std::max(from_ns, middle > 0 ? steps[middle - 1].end_ns : 0);
    to_ns = std::min(to_ns, steps[middle].end_ns);
  }
  return (from_ns - to_ns) / 2 <= clock_error_ns;
}

// For workers that count differently: from the steps that end closest to each other.
Rows ByTime(Rows rows) {
  int64_t first_ns = 0;
  for (const std::vector<Step>& steps : rows) first_ns = std::max(first_ns, steps.front().end_ns);
  size_t columns = std::numeric_limits<size_t>::max();
  for (std::vector<Step>& steps : rows) {
    const auto distance = [first_ns](const Step& step) { return std::abs(step.end_ns - first_ns); };
    steps.erase(steps.begin(), std::ranges::min_element(steps, {}, distance));
    columns = std::min(columns, steps.size());
  }
  for (std::vector<Step>& steps : rows) steps.resize(columns);
  return rows;
}

// The workers that reached the limit on memory so soon that judging only the time which they kept
// would leave too few steps of one that did not reach it.
std::vector<bool> FindFloods(const Records& records) {
  const auto kept_all = [](const WorkerRecords& worker) {
    return worker.kept_until_ns == trace::kMaxTimeNs;
  };
  std::vector<bool> floods(records.workers.size());
  const auto calm = std::ranges::find_if(records.workers, [&](const WorkerRecords& worker) {
    return kept_all(worker) && worker.steps.size() >= kEnoughSteps;
  });
  for (size_t i = 0; calm != records.workers.end() && i < floods.size(); ++i) {
    const WorkerRecords& worker = records.workers[i];
    floods[i] =
        !kept_all(worker) && InOrder(calm->steps, worker.kept_until_ns).size() < kEnoughSteps;
  }
  return floods;
}

}  // namespace

StepGrid AlignSteps(const Records& records) {
  StepGrid grid;
  size_t most = 0;
  const std::vector<bool> floods = FindFloods(records);
  for (size_t i = 0; i < floods.size(); ++i) {
    if (!floods[i]) grid.until_ns = std::min(grid.until_ns, records.workers[i].kept_until_ns);
  }
  Rows all(floods.size());
  for (size_t i = 0; i < all.size(); ++i) {
    if (!floods[i]) all[i] = InOrder(records.workers[i].steps, grid.until_ns);
    most = std::max(most, all[i].size());
  }
  Rows rows;
  size_t fewest = most;
  for (size_t worker = 0; worker < all.size(); ++worker) {
    // One that has too few, or was lost early, would leave nothing to judge the others by.
    const bool was_lost = records.info.workers[worker].status != trace::WorkerStatus::kOk;
    const size_t needed =
        std::max(most >= kEnoughSteps ? kEnoughSteps : 1, was_lost ? most / 2 : 0);
    if (all[worker].size() < needed) continue;
    fewest = std::min(fewest, all[worker].size());
    grid.workers.push_back(worker);
    rows.push_back(std::move(all[worker]));
  }
  if (rows.empty()) return grid;
  grid.steps = WithCommonNumbers(rows);
  // Numbers say more than clocks that may be off by any amount.
  grid.has_wall_clock = std::ranges::any_of(grid.workers, [&](size_t worker) {
    return records.info.workers[worker].clock.by == trace::AlignedBy::kWallClock;
  });
  int64_t error_ns = 0;
  for (const size_t worker : grid.workers) {
    error_ns = std::max(error_ns, records.info.workers[worker].clock.error_ns);
  }
  if (2 * grid.columns() <= fewest ||
      (!grid.has_wall_clock && !RunTogether(grid.steps, error_ns))) {
    grid.steps = ByTime(std::move(rows));
  }
  return grid;
}

std::vector<NamedSpan> DataSpansOf(const Records& records, const StepGrid& grid, size_t row) {
  const WorkerRecords& worker = records.workers[grid.workers[row]];
  std::vector<NamedSpan> spans;
  for (const NamedSpan& span : worker.data) {
    if (worker.TakesSteps(span.tid) && span.start_ns >= grid.steps[row].front().start_ns &&
        span.end_ns <= grid.steps[row].back().end_ns) {
      spans.push_back(span);
    }
  }
  return spans;
}

}  // namespace profctl::analysis
