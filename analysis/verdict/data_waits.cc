// A job in which every rank of a role waits for its input. No rank stands out, so this goes by the
// spans' names, and by what their threads did.

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "analysis/verdict/quantiles.h"
#include "analysis/verdict/suspects.h"
#include "trace/stats/durations.h"

namespace profctl::analysis {
namespace {

// Each for one step.
struct DataTime {
  std::vector<DataSpan> spans;
  int64_t total_ns = 0;
  int64_t blocked_ns = 0;
  bool has_split = true;
  bool computes_otherwise = false;  // Most of the rest of its own time is on a CPU.
};

DataTime MeasureData(const Search& search, size_t row) {
  const StepGrid& grid = search.schedule.grid();
  const WorkerMilestones& worker = search.milestones.workers[grid.workers[row]];
  DataTime time{DataSpansOf(search.milestones, grid, row)};
  for (const DataSpan& span : time.spans) {
    time.total_ns += (span.end_ns - span.start_ns) / static_cast<int64_t>(grid.columns());
    time.blocked_ns += std::max<int64_t>(span.blocked_ns, 0) / static_cast<int64_t>(grid.columns());
    time.has_split &= span.blocked_ns >= 0;
  }
  int64_t own_ns = 0;
  for (size_t i = search.schedule.Begin({row, 0});
       i < search.schedule.End({row, grid.columns() - 1}); ++i) {
    if (search.schedule.nodes()[i].is_own()) own_ns += search.work[i];
  }
  own_ns /= static_cast<int64_t>(grid.columns());
  const int64_t running_ns =
      std::max(worker.step_running_ns, worker.phase_running_ns) / worker.steps_seen;
  time.computes_otherwise =
      2 * (running_ns - (time.total_ns - time.blocked_ns)) >= own_ns - time.total_ns;
  return time;
}

// The limits are shares of a step.
std::optional<Cause> CauseOf(const Search& search, const DataTime& time) {
  // Being blocked says less of a thread that is mostly so, as when it drives a GPU.
  if (time.has_split && time.blocked_ns >= search.OfStep(time.computes_otherwise ? 0.05 : 0.35)) {
    return Cause::kBlocked;
  }
  if (time.total_ns < search.OfStep(time.has_split ? 0.5 : 0.35)) return std::nullopt;
  return time.has_split ? Cause::kCompute : Cause::kUnknown;
}

void AddCuts(const Search& search, size_t row, const DataTime& time, bool only_blocked,
             double factor, Suspect& suspect) {
  const auto& nodes = search.schedule.nodes();
  const auto begin = nodes.begin() + static_cast<ptrdiff_t>(search.schedule.Begin({row, 0}));
  const auto end =
      nodes.begin() +
      static_cast<ptrdiff_t>(search.schedule.End({row, search.schedule.grid().columns() - 1}));
  std::map<size_t, int64_t> cuts;
  for (const DataSpan& span : time.spans) {
    const auto after =
        std::ranges::lower_bound(begin, end, span.end_ns, {}, &Schedule::Node::time_ns);
    const auto node = std::ranges::find_if(after, end, &Schedule::Node::is_own);
    if (node == end) continue;
    cuts[node - nodes.begin()] +=
        Scale(only_blocked ? span.blocked_ns : span.end_ns - span.start_ns, factor);
  }
  for (const auto& [node, ns] : cuts) {
    suspect.cuts.push_back({node, std::clamp<int64_t>(ns, 0, search.work[node])});
  }
}

}  // namespace

void FindDataWaits(Search& search) {
  const StepGrid& grid = search.schedule.grid();
  for (const Peers& peers : search.groups) {
    std::vector<DataTime> times;
    std::map<Cause, size_t> causes;
    size_t waiting = 0;
    for (const size_t row : peers) {
      if (const std::optional<Cause> cause =
              CauseOf(search, times.emplace_back(MeasureData(search, row)))) {
        ++causes[*cause];
        ++waiting;
      }
    }
    if (4 * waiting <= 3 * peers.size()) continue;

    const Cause cause = KeyOfLargest(causes);
    const bool only_blocked = cause == Cause::kBlocked;
    std::vector<int64_t> waits_ns;
    std::vector<int64_t> totals_ns;
    std::map<uint16_t, int64_t> by_name;
    for (const DataTime& time : times) {
      waits_ns.push_back(only_blocked ? time.blocked_ns : time.total_ns);
      totals_ns.push_back(time.total_ns);
      for (const DataSpan& span : time.spans) {
        by_name[span.name] = trace::SaturatingAdd(by_name[span.name], span.end_ns - span.start_ns);
      }
    }
    const int64_t usual_ns = LowerMedian(waits_ns);
    const uint16_t name = KeyOfLargest(by_name);
    Suspect suspect{{.kind = FindingKind::kInputBound,
                     .where = search.milestones.name(name),
                     .cause = cause,
                     .there_ns = LowerMedian(totals_ns)}};
    for (size_t peer = 0; peer < peers.size(); ++peer) {
      suspect.finding.workers.push_back(grid.workers[peers[peer]]);
      // What a rank waits far beyond the others is left to make it a straggler.
      const double factor = 2 * waits_ns[peer] > 3 * usual_ns ? Ratio(usual_ns, waits_ns[peer]) : 1;
      AddCuts(search, peers[peer], times[peer], only_blocked, factor, suspect);
    }
    for (size_t column = 0; column < grid.columns(); ++column) {
      const Cell cell{peers[column % peers.size()], column};
      suspect.examples.push_back({cell, cell, usual_ns});
    }
    search.Add(std::move(suspect));
  }
}

}  // namespace profctl::analysis
