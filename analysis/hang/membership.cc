#include "analysis/hang/membership.h"

#include <algorithm>
#include <utility>

#include "analysis/hang/thresholds.h"
#include "analysis/worker_names.h"

namespace profctl::analysis {
namespace {

using trace::WorkerInfo;
using trace::WorkerStatus;
using Presence = Member::Presence;

// The limit on implied members, for all jobs together, since a worker may claim any world size.
constexpr size_t kMaxUnseen = 1 << 17;

// The other failures come from a process that is alive.
bool IsSilent(const WorkerInfo& worker) {
  return worker.status == WorkerStatus::kUnreachable || worker.status == WorkerStatus::kTimeout ||
         worker.status == WorkerStatus::kLost;
}

// The coordinator writes `wanted` in order, and without overlaps.
bool IsLeftOut(int32_t rank, std::span<const trace::RankRange> wanted) {
  const auto range = std::ranges::lower_bound(wanted, rank, {}, &trace::RankRange::last);
  return !wanted.empty() && (range == wanted.end() || !range->Has(rank));
}

std::vector<const trace::OpenSpan*> OpenWaits(const WorkerInfo& worker) {
  constexpr size_t kMaxWaits = 64;  // Each is compared with every collective.
  std::vector<const trace::OpenSpan*> waits;
  for (const trace::ThreadState& thread : worker.threads) {
    for (const trace::OpenSpan& span : thread.open_spans) {
      if (span.kind == trace::Kind::kWait && waits.size() < kMaxWaits) waits.push_back(&span);
    }
  }
  return waits;
}

}  // namespace

const trace::OpenSpan* Member::WaitFor(const trace::Milestone& collective) const {
  const auto found = std::ranges::find_if(open_waits, [&collective](const trace::OpenSpan* wait) {
    if (wait->number < 0 || wait->group != collective.group || wait->peer != collective.peer) {
      return false;
    }
    // Sends and receives are numbered apart, and a wait does not say which of them it awaits.
    return wait->peer < 0 ? wait->number <= collective.number : wait->number == collective.number;
  });
  return found != open_waits.end() ? *found : nullptr;
}

std::vector<Membership> Membership::OfJobs(const trace::CaptureInfo& info) {
  std::map<std::string_view, Membership> jobs;
  int64_t last_end_ns = 0;
  for (const WorkerInfo& worker : info.workers) {
    if (worker.status != WorkerStatus::kOk) continue;
    jobs.try_emplace(worker.job);
    last_end_ns = std::max(last_end_ns, worker.end_ns);
  }
  for (const WorkerInfo& worker : info.workers) {
    const bool is_known = worker.status == WorkerStatus::kOk || worker.rank >= 0;
    if (const auto job = jobs.find(worker.job); is_known && job != jobs.end()) {
      job->second.Add(worker, last_end_ns);
    } else if (!is_known && IsSilent(worker) && jobs.size() == 1) {
      jobs.begin()->second.unplaced_.push_back(&worker);
    }
  }
  std::vector<Membership> memberships;
  memberships.reserve(jobs.size());
  for (auto& [job, membership] : jobs) {
    membership.AddUnseen(kMaxUnseen / jobs.size(), info.wanted_ranks);
    memberships.push_back(std::move(membership));
  }
  return memberships;
}

void Membership::Add(const WorkerInfo& worker, int64_t last_end_ns) {
  Member member{worker.rank, IsSilent(worker) ? Presence::kSilent : Presence::kAbsent, &worker};
  if (worker.status == WorkerStatus::kOk) {
    member.stalled_ns = StalledNs(worker);
    member.open_waits = OpenWaits(worker);
    // A worker that had long been stalled when its signal came was hung already, so its death is
    // not the cause.
    const bool died = worker.signal != 0 && worker.end_ns <= last_end_ns - kDiedFirstNs &&
                      member.stalled_ns < ThresholdsOf(worker, nullptr).wait_ns;
    member.presence = died ? Presence::kDied : Presence::kAnswered;
  }
  if (worker.rank >= 0 && !by_rank_.try_emplace(worker.rank, members_.size()).second) {
    repeats_rank_ = true;
  }
  for (const auto& [name, ranks] : worker.groups) groups_.try_emplace(name, &ranks);
  members_.push_back(std::move(member));
}

void Membership::AddUnseen(size_t limit, std::span<const trace::RankRange> wanted) {
  if (by_rank_.empty()) {
    for (const WorkerInfo* worker : std::exchange(unplaced_, {})) {
      members_.push_back({-1, Presence::kSilent, worker});
    }
    return;
  }
  int64_t world = 0;
  for (const Member& member : members_) world = std::max<int64_t>(world, member.worker->world_size);
  if (world == 0) {
    world = std::max(by_rank_.rbegin()->first + int64_t{1},
                     std::ssize(by_rank_) + std::ssize(unplaced_));
  }
  const size_t seen = members_.size();
  const auto add = [&](int32_t rank) {
    if (rank >= 0 && members_.size() - seen < limit &&
        by_rank_.try_emplace(rank, members_.size()).second) {
      members_.push_back({rank, IsLeftOut(rank, wanted) ? Presence::kLeftOut : Presence::kAbsent});
    }
  };
  for (int32_t rank = 0; rank < world && members_.size() - seen < limit; ++rank) add(rank);
  for (const auto& [name, ranks] : groups_) std::ranges::for_each(ranks->Expand(), add);
  for (size_t i = 0; i < seen; ++i) {
    for (const trace::Milestone& each : members_[i].worker->collectives) add(each.peer);
  }

  std::vector<Member*> unseen;
  for (Member& member : std::span(members_).subspan(seen)) {
    if (member.presence == Presence::kAbsent) unseen.push_back(&member);
  }
  if (unseen.size() > unplaced_.size()) return;
  for (Member* member : unseen) member->presence = Presence::kSilent;
  if (unseen.size() == 1 && unplaced_.size() == 1) {
    unseen[0]->worker = unplaced_[0];
    unplaced_.clear();
  }
}

std::optional<size_t> Membership::Find(int32_t rank) const {
  const auto found = by_rank_.find(rank);
  return found != by_rank_.end() ? std::optional(found->second) : std::nullopt;
}

Members Membership::OfGroup(const std::string& group) const {
  Members found;
  if (const auto defined = groups_.find(group); defined != groups_.end() && !by_rank_.empty()) {
    for (const int32_t rank : defined->second->Expand()) {
      if (const std::optional<size_t> member = Find(rank)) found.push_back(*member);
    }
    return found;
  }
  // If any worker has a rank, one without is a launcher or the like, and is in no group.
  for (size_t i = 0; i < members_.size(); ++i) {
    if (members_[i].rank >= 0 || by_rank_.empty()) found.push_back(i);
  }
  return found;
}

std::string Membership::Name(const Members& members) const {
  std::vector<RankOrAddress> names;
  names.reserve(members.size());
  for (const size_t i : members) {
    const Member& member = members_[i];
    names.push_back(
        {member.rank, member.worker != nullptr ? member.worker->address : std::string_view()});
  }
  return NameRanks(std::move(names));
}

}  // namespace profctl::analysis
