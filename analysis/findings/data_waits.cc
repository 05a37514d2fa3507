// A job in which every rank of a role waits for its input. No rank stands out, so this goes by the
// spans' names, and by what their threads did. The edit is that the data is ready.

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "analysis/findings/search.h"
#include "analysis/quantiles.h"
#include "trace/stats/durations.h"

namespace profctl::analysis {
namespace {

// The times are for one step.
struct DataTime {
  std::vector<DataSpan> spans;
  int64_t total_ns = 0;
  int64_t blocked_ns = 0;
  bool has_split = true;
  bool computes_otherwise = false;  // Most of the rest of its own time is on a CPU.
};

DataTime MeasureData(const Search& search, size_t row) {
  const auto columns = static_cast<int64_t>(search.columns());
  const WorkerRecords& worker = search.model.worker(row);
  DataTime time{DataSpansOf(*search.model.records, search.model.grid, row)};
  for (const DataSpan& span : time.spans) {
    time.total_ns += (span.end_ns - span.start_ns) / columns;
    time.blocked_ns += std::max<int64_t>(span.blocked_ns, 0) / columns;
    time.has_split &= span.blocked_ns >= 0;
  }
  int64_t own_ns = 0;
  for (const Piece& piece : search.model.rows[row].of(Side::kHost)) own_ns += piece.ns;
  const int64_t running_ns =
      std::max(worker.step_running_ns, worker.phase_running_ns) / worker.steps_seen;
  time.computes_otherwise =
      running_ns - (time.total_ns - time.blocked_ns) >= ((own_ns / columns) - time.total_ns) / 2;
  return time;
}

double LeastShare(const DataTime& time, Cause cause) {
  return cause == Cause::kBlocked && time.computes_otherwise ? kLeastDataWait : kLeastDataTime;
}

std::optional<Cause> CauseOfLoading(const Search& search, const DataTime& time) {
  if (time.has_split && time.blocked_ns >= search.OfStep(LeastShare(time, Cause::kBlocked))) {
    return Cause::kBlocked;
  }
  if (time.total_ns < search.OfStep(kLeastDataTime)) return std::nullopt;
  return time.has_split ? Cause::kCompute : Cause::kUnknown;
}

// Takes `factor` of each span's time from the pieces that it lies in.
void CutLoading(const Search& search, size_t row, const DataTime& time, bool only_blocked,
                double factor, Suspect& suspect) {
  const std::vector<Piece>& pieces = search.model.rows[row].of(Side::kHost);
  const auto end_of = [&](const Piece& piece) { return search.model.graph.time_ns(piece.node); };
  std::map<const Piece*, int64_t> cuts;
  for (const DataSpan& span : time.spans) {
    const double share = only_blocked ? Ratio(span.blocked_ns, span.end_ns - span.start_ns) : 1;
    for (auto piece = std::ranges::upper_bound(pieces, span.start_ns, {}, end_of);
         piece != pieces.end() && end_of(*piece) - piece->ns < span.end_ns; ++piece) {
      const int64_t ns =
          std::min(end_of(*piece), span.end_ns) - std::max(end_of(*piece) - piece->ns, span.start_ns);
      cuts[&*piece] += Scale(ns, share * factor);
    }
  }
  for (const auto& [piece, ns] : cuts) {
    suspect.cuts.push_back({piece->node, std::clamp<int64_t>(ns, 0, search.Left(*piece))});
  }
}

void FindInputBound(Search& search, std::span<const size_t> rows) {
  std::vector<DataTime> times;
  std::map<Cause, size_t> causes;
  int64_t waiting = 0;
  for (const size_t row : rows) {
    const std::optional<Cause> cause =
        CauseOfLoading(search, times.emplace_back(MeasureData(search, row)));
    if (!cause || !search.CanBlame(row, Side::kHost)) continue;
    ++causes[*cause];
    ++waiting;
  }
  if (Ratio(waiting, std::ssize(rows)) <= kInputBoundPeers) return;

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
  Suspect suspect{{.kind = FindingKind::kInputBound,
                   .where = search.model.records->name(KeyOfLargest(by_name)),
                   .cause = cause,
                   .there_ns = LowerMedian(totals_ns)}};
  // Work that the GPU has queued may hide some of it.
  suspect.least_cost = std::max(kLeastCost, kExposedDataShare * LeastShare(times[0], cause));
  for (size_t peer = 0; peer < rows.size(); ++peer) {
    suspect.finding.workers.push_back(search.model.grid.workers[rows[peer]]);
    const bool is_unusual = Ratio(waits_ns[peer], usual_ns) > kUnusualDataWait;
    CutLoading(search, rows[peer], times[peer], only_blocked,
               is_unusual ? Ratio(usual_ns, waits_ns[peer]) : 1, suspect);
  }
  for (size_t column = 0; column < search.columns(); ++column) {
    const Cell cell{rows[column % rows.size()], column};
    suspect.examples.push_back({cell, cell, usual_ns});
  }
  search.Add(std::move(suspect));
}

}  // namespace

void FindDataWaits(Search& search) {
  for (const Peers& group : search.groups) FindInputBound(search, group.rows);
}

}  // namespace profctl::analysis
