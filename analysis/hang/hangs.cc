#include "analysis/hang/hangs.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "analysis/hang/roster.h"
#include "analysis/hang/sentences.h"
#include "analysis/hang/standstills.h"
#include "analysis/hang/wait_graph.h"
#include "trace/chunk/chunk_format.h"

namespace profctl::analysis {
namespace {

constexpr size_t kMaxCaveats = 3;

std::vector<int32_t> RanksOf(const Roster& roster, const Members& members) {
  std::vector<int32_t> ranks;
  ranks.reserve(members.size());
  for (const size_t member : members) ranks.push_back(roster[member].rank);
  std::ranges::sort(ranks);
  return ranks;
}

// The collective is the place for those that are wrong to be in it.
std::string Where(const Standstill& standstill) {
  if (standstill.kind != HangKind::kUnresponsive && standstill.kind != HangKind::kNeverArrived) {
    for (const Wait* wait : standstill.waits) {
      if (std::ranges::count(wait->members, standstill.culprits[0]) > 0)
        return wait->collective->name;
    }
  }
  return standstill.is_scattered ? "" : std::string(standstill.place.name());
}

Finding ToFinding(const trace::CaptureInfo& info, const Roster& roster,
                  const Standstill& standstill, int64_t since_ns) {
  Finding finding{
      .kind = FindingKind::kHang,
      .where = Where(standstill),
      .sentence = DescribeStandstill(roster, standstill, since_ns) + ".",
      .hang = Hang{standstill.kind, RanksOf(roster, standstill.culprits),
                   RanksOf(roster, standstill.waiting), standstill.duration_ns + since_ns}};
  if (!standstill.is_scattered) {
    finding.function = standstill.place.function;
    if (standstill.kind != HangKind::kUnresponsive) finding.cause = standstill.place.cause;
  }
  for (const size_t member : standstill.culprits) {
    if (const auto* worker = roster[member].worker)
      finding.workers.push_back(worker - info.workers.data());
  }
  std::ranges::sort(finding.workers);
  if (!info.snapshot) finding.sentence += " `profctl snapshot` shows where each thread is.";
  return finding;
}

// For how long a plain capture saw the job stand still. Nothing if it advanced, or may have.
std::optional<int64_t> WatchedNs(const trace::CaptureInfo& info, const Roster& roster,
                                 std::span<const Activity> activity) {
  int64_t watched_ns = trace::kMaxTimeNs / 4;
  for (const Member& member : roster.members()) {
    if (member.worker == nullptr) continue;
    if (activity[member.worker - info.workers.data()] == Activity::kStepsOrCollectives)
      return std::nullopt;
    if (!member.answered()) continue;
    const trace::WorkerInfo& worker = *member.worker;
    if ((worker.categories & trace::kStepCategory) == 0 || worker.dropped.total() > 0 ||
        worker.malformed_chunks > 0) {
      return std::nullopt;
    }
    watched_ns = std::clamp<int64_t>(worker.end_ns - worker.start_ns, 0, watched_ns);
  }
  return info.damage.empty() ? std::optional(watched_ns) : std::nullopt;
}

}  // namespace

void AddHangs(const trace::CaptureInfo& info, std::span<const Activity> activity,
              Verdict& verdict) {
  std::vector<Finding> hangs;
  std::vector<std::string> caveats;
  for (const Roster& roster : Roster::OfJobs(info)) {
    const std::optional<int64_t> since_ns = info.snapshot ? 0 : WatchedNs(info, roster, activity);
    if (!since_ns) continue;
    const auto is_busy = [&](size_t member) {
      return !info.snapshot &&
             activity[roster[member].worker - info.workers.data()] == Activity::kSpans;
    };
    const WaitGraph graph(roster);
    for (const Standstill& standstill : FindStandstills(roster, graph, *since_ns)) {
      if (standstill.kind == HangKind::kStuck && std::ranges::any_of(standstill.culprits, is_busy))
        continue;
      if (standstill.doubt == Standstill::Doubt::kNone) {
        hangs.push_back(ToFinding(info, roster, standstill, *since_ns));
      } else if (caveats.size() < kMaxCaveats) {
        caveats.push_back(DescribeStandstill(roster, standstill, *since_ns));
      }
    }
  }
  if (!hangs.empty()) {
    // They say why no rank was found to be slow, which no longer matters.
    if (verdict.findings.empty()) verdict.caveats.clear();
    verdict.status = Verdict::Status::kHung;
  } else if (!caveats.empty() && verdict.status == Verdict::Status::kHealthy) {
    verdict.status = Verdict::Status::kUndecided;
  }
  verdict.findings.insert(verdict.findings.begin(), hangs.begin(), hangs.end());
  verdict.caveats.insert(verdict.caveats.begin(), caveats.begin(), caveats.end());
}

}  // namespace profctl::analysis
