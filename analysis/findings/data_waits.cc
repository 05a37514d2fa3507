// A job in which every rank of a role waits for its input. No rank stands out, so this goes by the
// spans' names, and by what their threads did. The edit is that the data is ready.

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "analysis/findings/search.h"
#include "analysis/quantiles.h"
#include "trace/stats/durations.h"

namespace profctl::analysis {
namespace {

struct DataTime {
  std::vector<NamedSpan> spans;
  // By step.
  std::vector<int64_t> total_ns;
  std::vector<int64_t> blocked_ns;
  bool has_split = true;
  bool computes_otherwise = false;  // Most of the rest of its own time is on a CPU.
};

int64_t MeanNs(const std::vector<int64_t>& by_step) {
  return std::accumulate(by_step.begin(), by_step.end(), int64_t{0}, trace::SaturatingAdd) /
         std::ssize(by_step);
}

size_t ColumnOf(const Search& search, size_t row, const NamedSpan& span) {
  const std::vector<Step>& steps = search.model.grid.steps[row];
  return std::ranges::lower_bound(steps, span.end_ns, {}, &Step::end_ns) - steps.begin();
}

DataTime MeasureData(const Search& search, size_t row) {
  const WorkerRecords& worker = search.model.worker(row);
  DataTime time{DataSpansOf(*search.model.records, search.model.grid, row)};
  time.total_ns = time.blocked_ns = std::vector<int64_t>(search.columns());
  for (const NamedSpan& span : time.spans) {
    const size_t column = ColumnOf(search, row, span);
    time.total_ns[column] =
        trace::SaturatingAdd(time.total_ns[column], span.end_ns - span.start_ns);
    time.blocked_ns[column] =
        trace::SaturatingAdd(time.blocked_ns[column], std::max<int64_t>(span.blocked_ns, 0));
    time.has_split &= span.blocked_ns >= 0;
  }
  int64_t own_ns = 0;
  for (const Piece& piece : search.model.rows[row].of(Side::kHost)) own_ns += piece.ns;
  own_ns /= static_cast<int64_t>(search.columns());
  const int64_t running_ns =
      std::max(worker.step_running_ns, worker.phase_running_ns) / worker.steps_seen;
  const int64_t data_ns = MeanNs(time.total_ns);
  time.computes_otherwise =
      running_ns - (data_ns - MeanNs(time.blocked_ns)) >= (own_ns - data_ns) / 2;
  return time;
}

// In each step, the time that the peer at `quantile` has. What a rank has beyond it is its own
// fault.
std::vector<int64_t> CommonTimes(const std::vector<DataTime>& times, double quantile,
                                 std::vector<int64_t> DataTime::* part) {
  std::vector<int64_t> common_ns;
  for (size_t column = 0; column < (times[0].*part).size(); ++column) {
    std::vector<int64_t> each_ns;
    each_ns.reserve(times.size());
    for (const DataTime& time : times) each_ns.push_back((time.*part)[column]);
    common_ns.push_back(Quantile(std::move(each_ns), quantile));
  }
  return common_ns;
}

// Takes the loading from the pieces that it lies in: all of it, or `common_ns` in a step in which
// the rank has far more.
void CutLoading(const Search& search, size_t row, const DataTime& time, bool only_blocked,
                const std::vector<int64_t>& common_ns, Suspect& suspect) {
  const std::vector<Piece>& pieces = search.model.rows[row].of(Side::kHost);
  const auto end_of = [&](const Piece& piece) { return search.model.graph.time_ns(piece.node); };
  std::map<const Piece*, int64_t> cuts;
  for (const NamedSpan& span : time.spans) {
    const size_t column = ColumnOf(search, row, span);
    const int64_t own_ns = (only_blocked ? time.blocked_ns : time.total_ns)[column];
    const double factor =
        own_ns > Scale(common_ns[column], kUnusualDataWait) ? Ratio(common_ns[column], own_ns) : 1;
    const double share = only_blocked ? Ratio(span.blocked_ns, span.end_ns - span.start_ns) : 1;
    for (auto piece = std::ranges::upper_bound(pieces, span.start_ns, {}, end_of);
         piece != pieces.end() && end_of(*piece) - piece->ns < span.end_ns; ++piece) {
      const int64_t ns = std::min(end_of(*piece), span.end_ns) -
                         std::max(end_of(*piece) - piece->ns, span.start_ns);
      cuts[&*piece] += Scale(ns, share * factor);
    }
  }
  for (const auto& [piece, ns] : cuts) {
    suspect.cuts.push_back({piece->node, std::clamp<int64_t>(ns, 0, search.Left(*piece))});
  }
}

void FindInputBound(Search& search, std::span<const size_t> rows) {
  std::vector<DataTime> times;
  for (const size_t row : rows) {
    if (!search.CanBlame(row, Side::kHost)) return;
    times.push_back(MeasureData(search, row));
  }
  // Where every loader is at its limit, the others load ahead while one rank waits for its own.
  // That rank's wait is then everyone's.
  const bool all_are_busy = std::ranges::all_of(rows, [&search](size_t row) {
    const WorkerRecords& worker = search.model.worker(row);
    return worker.loader_readings > 0 && worker.loader_busy >= kBusyLoader * worker.loader_readings;
  });
  const double quantile = all_are_busy ? 1 : 1 - kInputBoundPeers;
  const bool has_split = std::ranges::all_of(times, &DataTime::has_split);
  const bool computes_otherwise =
      2 * std::ranges::count_if(times, &DataTime::computes_otherwise) > std::ssize(times);
  const std::vector<int64_t> totals_ns = CommonTimes(times, quantile, &DataTime::total_ns);
  const std::vector<int64_t> blocked_ns = CommonTimes(times, quantile, &DataTime::blocked_ns);
  const double least_blocked = computes_otherwise || all_are_busy ? kLeastDataWait : kLeastDataTime;
  const bool is_blocked = has_split && MeanNs(blocked_ns) >= search.OfStep(least_blocked);
  const double least_total = all_are_busy && !has_split ? kLeastDataWait : kLeastDataTime;
  if (!is_blocked && MeanNs(totals_ns) < search.OfStep(least_total)) return;

  std::map<uint16_t, int64_t> by_name;
  for (const DataTime& time : times) {
    for (const NamedSpan& span : time.spans) {
      by_name[span.name] = trace::SaturatingAdd(by_name[span.name], span.end_ns - span.start_ns);
    }
  }
  const Cause unblocked = has_split ? Cause::kCompute : Cause::kUnknown;
  Suspect suspect{{.kind = FindingKind::kInputBound,
                   .where = search.model.records->name(KeyOfLargest(by_name)),
                   .cause = is_blocked ? Cause::kBlocked : unblocked,
                   .there_ns = MeanNs(totals_ns)}};
  // Work that the GPU has queued may hide some of it.
  suspect.least_cost =
      std::max(kLeastCost, kExposedDataShare * (is_blocked ? least_blocked : least_total));
  const std::vector<int64_t>& common_ns = is_blocked ? blocked_ns : totals_ns;
  for (size_t peer = 0; peer < rows.size(); ++peer) {
    suspect.finding.workers.push_back(search.model.grid.workers[rows[peer]]);
    CutLoading(search, rows[peer], times[peer], is_blocked, common_ns, suspect);
  }
  for (size_t column = 0; column < search.columns(); ++column) {
    const auto in_step = [column](const DataTime& time) { return time.total_ns[column]; };
    const size_t longest = std::ranges::max_element(times, {}, in_step) - times.begin();
    const Cell cell{rows[all_are_busy ? longest : column % rows.size()], column};
    suspect.examples.push_back({cell, cell, common_ns[column]});
  }
  search.Add(std::move(suspect));
}

}  // namespace

void FindDataWaits(Search& search) {
  for (const Peers& group : search.groups) FindInputBound(search, group.rows);
}

}  // namespace profctl::analysis
