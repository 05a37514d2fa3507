#include "analysis/summary/listed_workers.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"

namespace profctl::analysis {
namespace {

constexpr size_t kAlwaysListed = 16;

// Each list has the most telling worker first.
std::vector<std::vector<size_t>> Candidates(const Summary& summary) {
  std::vector<size_t> culprits;
  for (const Finding& finding : summary.verdict.findings)
    culprits.insert(culprits.end(), finding.workers.begin(), finding.workers.end());
  std::vector<size_t> failed;
  std::vector<size_t> lossy;
  std::vector<size_t> by_waiting;
  for (size_t i = 0; i < summary.workers.size(); ++i) {
    const trace::WorkerInfo& info = summary.info.workers[i];
    if (info.status != trace::WorkerStatus::kOk) {
      failed.push_back(i);
    } else {
      (info.dropped.total() > 0 || info.malformed_chunks > 0 ? lossy : by_waiting).push_back(i);
    }
  }
  std::ranges::stable_sort(by_waiting, {},
                           [&summary](size_t i) { return summary.workers[i].collective_ns; });
  return {culprits, failed, lossy, by_waiting, {by_waiting.rbegin(), by_waiting.rend()}};
}

}  // namespace

std::vector<size_t> ChooseListedWorkers(const Summary& summary, size_t max_rows) {
  if (summary.workers.size() <= std::max(kAlwaysListed, max_rows)) {
    std::vector<size_t> all(summary.workers.size());
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  const size_t most = (max_rows + 1) / 2;
  const std::vector<std::vector<size_t>> candidates = Candidates(summary);
  std::set<size_t> listed;
  // The lists take turns, so that many failures do not hide a culprit, or the other way round.
  for (size_t place = 0; place < summary.workers.size() && listed.size() < most; ++place) {
    for (const std::vector<size_t>& list : candidates) {
      if (place < list.size() && listed.size() < most) listed.insert(list[place]);
    }
  }
  return {listed.begin(), listed.end()};
}

std::string DescribeUnlistedWorkers(const Summary& summary, std::span<const size_t> listed) {
  if (listed.size() == summary.workers.size()) return "";
  std::map<trace::WorkerStatus, size_t> statuses;
  std::vector<int64_t> steps_ns;
  uint64_t dropped = 0;
  for (size_t i = 0; i < summary.workers.size(); ++i) {
    if (std::ranges::binary_search(listed, i)) continue;
    ++statuses[summary.info.workers[i].status];
    dropped += summary.info.workers[i].dropped.total();
    const trace::Durations& steps = summary.workers[i].steps;
    if (steps.count() > 0) steps_ns.push_back(steps.PercentileNs(50));
  }
  std::vector<std::string> facts;
  facts.reserve(statuses.size() + 2);
  for (const auto& [status, count] : statuses)
    facts.push_back(absl::StrCat(FormatCount(count), " ", trace::StatusName(status)));
  if (dropped > 0) facts.push_back(FormatCount(dropped) + " events dropped");
  if (!steps_ns.empty()) {
    const auto [least, most] = std::ranges::minmax(steps_ns);
    facts.push_back(absl::StrCat("step p50 ", FormatDuration(least), " to ", FormatDuration(most)));
  }
  return absl::StrCat("and ", FormatCount(summary.workers.size() - listed.size()), " more (",
                      absl::StrJoin(facts, ", "), "); --top shows more, and --json all\n");
}

}  // namespace profctl::analysis
