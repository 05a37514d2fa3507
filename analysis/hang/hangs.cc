#include "analysis/hang/hangs.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "analysis/hang/membership.h"
#include "analysis/hang/stall_text.h"
#include "analysis/hang/stalls.h"
#include "analysis/hang/thresholds.h"
#include "analysis/hang/wait_graph.h"
#include "trace/chunk/chunk_format.h"

namespace profctl::analysis {
namespace {

constexpr size_t kMaxCaveats = 3;

std::vector<int32_t> RanksOf(const Membership& membership, const Members& members) {
  std::vector<int32_t> ranks;
  ranks.reserve(members.size());
  for (const size_t member : members) ranks.push_back(membership[member].rank);
  std::ranges::sort(ranks);
  return ranks;
}

// Names where the culprit is. If its fault is to be in a collective, that collective is the place.
std::string Where(const Stall& stall) {
  if (stall.kind != HangKind::kUnresponsive && stall.kind != HangKind::kNeverArrived) {
    for (const Wait* wait : stall.waits) {
      if (std::ranges::count(wait->members, stall.culprits[0]) > 0) return wait->collective->name;
    }
  }
  return stall.is_scattered ? "" : std::string(stall.place.name());
}

Finding ToFinding(const trace::CaptureInfo& info, const Membership& membership, const Stall& stall,
                  int64_t since_ns) {
  Finding finding{.kind = FindingKind::kHang,
                  .where = Where(stall),
                  .sentence = DescribeStall(membership, stall, since_ns) + ".",
                  .hang = Hang{stall.kind, RanksOf(membership, stall.culprits),
                               RanksOf(membership, stall.waiting), stall.duration_ns + since_ns}};
  if (!stall.is_scattered) {
    finding.place.function = stall.place.function;
    if (stall.kind != HangKind::kUnresponsive) finding.cause = stall.place.cause;
  }
  for (const size_t member : stall.culprits) {
    if (const auto* worker = membership[member].worker)
      finding.workers.push_back(worker - info.workers.data());
  }
  std::ranges::sort(finding.workers);
  if (!info.snapshot) finding.sentence += " `profctl snapshot` shows where each thread is.";
  return finding;
}

// How long a plain capture saw the job stalled. Returns nothing if the job advanced, or may have.
std::optional<int64_t> WatchedNs(const trace::CaptureInfo& info, const Membership& membership,
                                 std::span<const Activity> activity) {
  int64_t watched_ns = trace::kMaxTimeNs / 4;
  for (const Member& member : membership.members()) {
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

// Whether any member has stood still for long enough to be hung.
bool IsStill(const Membership& membership, int64_t since_ns) {
  return std::ranges::any_of(membership.members(), [since_ns](const Member& member) {
    return member.answered() && member.stalled_ns != trace::kMaxTimeNs &&
           member.stalled_ns + since_ns >= ThresholdsOf(*member.worker, nullptr).wait_ns;
  });
}

}  // namespace

void AddHangs(const trace::CaptureInfo& info, std::span<const Activity> activity,
              Verdict& verdict) {
  std::vector<Finding> hangs;
  std::vector<std::string> caveats;
  for (const Membership& membership : Membership::OfJobs(info)) {
    const std::optional<int64_t> since_ns =
        info.looks_back() ? 0 : WatchedNs(info, membership, activity);
    if (!since_ns) continue;
    if (membership.repeats_rank()) {
      if (IsStill(membership, *since_ns) && caveats.size() < kMaxCaveats) {
        caveats.emplace_back(
            "a worker has stopped advancing, but ranks repeat, so whom it waits for is unknown; "
            "name one job's workers with --workers HOST:PORT,...");
      }
      continue;
    }
    std::vector<bool> busy;
    for (const Member& member : membership.members()) {
      busy.push_back(!info.looks_back() && member.worker != nullptr &&
                     activity[member.worker - info.workers.data()] == Activity::kSpans);
    }
    const WaitGraph graph(membership);
    for (const Stall& stall : FindStalls(membership, graph, *since_ns, busy)) {
      if (stall.caveat == Stall::Caveat::kNone) {
        hangs.push_back(ToFinding(info, membership, stall, *since_ns));
      } else if (caveats.size() < kMaxCaveats) {
        caveats.push_back(DescribeStall(membership, stall, *since_ns));
      }
    }
  }
  if (!hangs.empty()) {
    // The existing caveats say why no rank was found to be slow, which no longer matters.
    if (verdict.findings.empty()) verdict.caveats.clear();
    verdict.status = Verdict::Status::kHung;
  } else if (!caveats.empty() && verdict.status == Verdict::Status::kHealthy) {
    verdict.status = Verdict::Status::kUndecided;
  }
  verdict.findings.insert(verdict.findings.begin(), hangs.begin(), hangs.end());
  verdict.caveats.insert(verdict.caveats.begin(), caveats.begin(), caveats.end());
}

}  // namespace profctl::analysis
