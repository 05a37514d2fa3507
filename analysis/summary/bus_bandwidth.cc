#include "analysis/summary/bus_bandwidth.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <map>
#include <tuple>

#include "analysis/model/job_model.h"
#include "trace/stats/durations.h"

namespace profctl::analysis {
namespace {

// How many times a member's input crosses its link.
double BusFactor(trace::Operation operation, double members) {
  switch (operation) {
    case trace::Operation::kAllReduce:
      return 2 * (members - 1) / members;
    case trace::Operation::kAllGather:
    case trace::Operation::kGather:
      return members - 1;
    case trace::Operation::kReduceScatter:
    case trace::Operation::kAllToAll:
    case trace::Operation::kScatter:
      return (members - 1) / members;
    case trace::Operation::kOther:
    case trace::Operation::kBarrier:
      return 0;
    default:
      return 1;
  }
}

struct Moved {
  const Collective* largest = nullptr;
  // The shortest time that a member took from its own start, which no clock's error changes.
  int64_t ns = trace::kMaxTimeNs;
  int64_t last_end_ns = 0;
  bool is_known = true;
};

}  // namespace

std::vector<BandwidthRow> MeasureBusBandwidth(const JobModel& model) {
  std::vector<Moved> all(model.matches.size());
  for (size_t row = 0; row < model.rows.size(); ++row) {
    for (const Collective& each : model.worker(row).collectives) {
      if (each.match == kNoIndex) continue;
      Moved& moved = all[each.match];
      moved.is_known &=
          each.form != Collective::Form::kQueued && !each.cut_end && !model.LacksMember(each);
      if (moved.largest == nullptr || each.bytes > moved.largest->bytes) moved.largest = &each;
      moved.last_end_ns = std::max(moved.last_end_ns, each.end_ns);
      // A sender or a root may be done when its data is only in a buffer.
      if (each.type.needs_every_member())
        moved.ns = std::min(moved.ns, each.end_ns - each.start_ns);
    }
  }
  std::map<std::tuple<uint16_t, size_t, int>, BandwidthRow> by_kind;
  for (size_t i = 0; i < all.size(); ++i) {
    const auto& [largest, shortest_ns, last_end_ns, is_known] = all[i];
    const Match& match = model.matches[i];
    if (largest == nullptr || !is_known || match.members < 2) continue;
    const double factor = BusFactor(largest->type.operation, match.members);
    const int64_t ns =
        shortest_ns < trace::kMaxTimeNs ? shortest_ns : last_end_ns - match.last_start_ns;
    if (largest->bytes == 0 || factor == 0 || ns <= 0) continue;
    BandwidthRow& row =
        by_kind[{match.name, match.members, std::bit_width(static_cast<uint64_t>(largest->bytes))}];
    if (row.count++ == 0) row = {model.records->name(match.name), match.members, 1};
    row.bytes += static_cast<double>(largest->bytes);
    row.bus_bytes += factor * static_cast<double>(largest->bytes);
    row.ns = trace::SaturatingAdd(row.ns, ns);
  }
  std::vector<BandwidthRow> rows;
  rows.reserve(by_kind.size());
  for (auto& [kind, row] : by_kind) rows.push_back(std::move(row));
  std::ranges::stable_sort(rows, std::greater(), &BandwidthRow::ns);
  return rows;
}

}  // namespace profctl::analysis
