#include "analysis/model/matches.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace profctl::analysis {

std::vector<Match> MatchCollectives(const StepGrid& grid, Records& records) {
  absl::flat_hash_map<std::pair<uint32_t, int64_t>, uint32_t> indices;
  std::vector<Match> matches;
  for (const size_t worker : grid.workers) {
    for (Collective& collective : records.workers[worker].collectives) {
      const auto [index, added] =
          indices.try_emplace({collective.channel, collective.sequence}, matches.size());
      if (added) matches.push_back({.channel = collective.channel, .name = collective.name});
      collective.match = index->second;
      Match& match = matches[collective.match];
      ++match.members;
      match.last_start_ns = std::max(match.last_start_ns, collective.start_ns);
      if (!collective.sends) match.first_end_ns = std::min(match.first_end_ns, collective.end_ns);
      match.ends_late |= collective.type.end == trace::SpanEnd::kLate;
    }
  }
  return matches;
}

}  // namespace profctl::analysis
