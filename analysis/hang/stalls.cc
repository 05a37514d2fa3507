#include "analysis/hang/stalls.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <tuple>
#include <utility>

#include "analysis/hang/pauses.h"
#include "analysis/hang/thresholds.h"
#include "trace/chunk/chunk_format.h"
#include "trace/model/collective.h"

namespace profctl::analysis {
namespace {

using Caveat = Stall::Caveat;
using Presence = Member::Presence;

// The most findings of each kind. Further places share the last finding, and further cycles are
// left out.
constexpr size_t kMaxOfKind = 6;

size_t Size(const Wait* wait) { return wait->members.size(); }

Members Without(Members members, Members others) {
  std::ranges::sort(members);
  std::ranges::sort(others);
  members.erase(std::ranges::unique(members).begin(), members.end());
  Members rest;
  std::ranges::set_difference(members, others, std::back_inserter(rest));
  return rest;
}

class Search {
 public:
  Search(const Membership& membership, const WaitGraph& graph, int64_t since_ns,
         const std::vector<bool>& busy)
      : membership_(membership),
        graph_(graph),
        since_ns_(since_ns),
        busy_(busy),
        in_mismatch_(membership.members().size()) {}

  std::vector<Stall> Run() && {
    for (const std::vector<const Wait*>& sides : graph_.mismatches()) AddMismatch(sides);
    for (const Members& root : graph_.Roots()) {
      if (std::ranges::any_of(root, [this](size_t i) { return in_mismatch_[i]; })) continue;
      if (graph_.WaitsForAnyone(root[0])) {
        AddCycle(root);
      } else {
        Classify(root[0]);
      }
    }
    DropLateBecauseOfSilent();
    for (const auto& [caveat, members] : late_) AddLate(members, caveat);
    for (const auto& [wait, members] : inside_) AddInside(members);
    for (const auto& [presence, members] : gone_) {
      // A rank that was not asked may only be waiting for the culprit too.
      if (!membership_[members[0]].unknown() || !IsHung()) AddGone(members, presence);
    }
    // A worker that stands still while another pauses may be waiting where no mark shows it.
    if (!IsHung() && !Has(Caveat::kMayReturn) && !Has(Caveat::kLongTask)) AddStuck();
    std::ranges::stable_sort(found_, {}, &Stall::kind);
    return std::move(found_);
  }

 private:
  bool Has(Caveat caveat) const { return std::ranges::count(found_, caveat, &Stall::caveat) > 0; }
  bool IsHung() const { return Has(Caveat::kNone); }

  bool HasRoom(HangKind kind) const {
    return std::cmp_less(std::ranges::count(found_, kind, &Stall::kind), kMaxOfKind);
  }

  int64_t Longest(int64_t HangThresholds::* which, const Members& members, const Wait* wait) const {
    int64_t ns = 0;
    for (const size_t i : members) {
      ns = std::max(
          ns, ThresholdsOf(*membership_[i].worker, wait != nullptr ? wait->collective : nullptr).*
                  which);
    }
    return ns;
  }

  // The threshold of the wait's own members. It is cached, since they may wait for many ranks.
  int64_t ThresholdFor(const Wait& wait) {
    const auto [entry, added] = thresholds_.try_emplace(&wait);
    if (added) entry->second = Longest(&HangThresholds::wait_ns, wait.members, &wait);
    return entry->second;
  }

  int64_t LeastStalledNs(const Members& members) const {
    return membership_[std::ranges::min(members, {},
                                        [this](size_t i) { return membership_[i].stalled_ns; })]
        .stalled_ns;
  }

  Location PlaceOf(size_t member) const {
    const Member& who = membership_[member];
    return who.worker != nullptr ? Locate(*who.worker, who.stalled_ns) : Location();
  }

  // Groups the members by where they are, the largest group first.
  std::vector<Members> ByPlace(const Members& members) const {
    std::map<std::pair<std::string_view, Cause>, Members> places;
    for (const size_t member : members) {
      const Location place = PlaceOf(member);
      places[{place.name(), place.cause}].push_back(member);
    }
    std::vector<Members> sets;
    sets.reserve(places.size());
    for (auto& [place, set] : places) sets.push_back(std::move(set));
    std::ranges::stable_sort(sets, std::greater(), [](const Members& set) { return set.size(); });
    return sets;
  }

  // The members in `involved` that are not culprits are reported as waiting.
  void Add(Stall found, Members involved = {}) {
    if (found.caveat != Caveat::kNone && found.duration_ns + since_ns_ < kMinThresholdNs) return;
    const auto is_busy = [this](size_t member) { return busy_[member]; };
    if (found.kind == HangKind::kStuck && std::ranges::any_of(found.culprits, is_busy)) return;
    std::ranges::sort(found.culprits);
    involved.insert(involved.end(), found.culprits.begin(), found.culprits.end());
    std::ranges::copy(graph_.HeldUpBy(involved), std::back_inserter(involved));
    found.waiting = Without(std::move(involved), found.culprits);
    found.place = PlaceOf(found.culprits[0]);
    found_.push_back(std::move(found));
  }

  void AddForEachPlace(std::vector<Members> places, const std::function<void(Members, bool)>& add) {
    const bool is_scattered = places.size() > kMaxOfKind;
    for (; places.size() > kMaxOfKind; places.pop_back()) {
      std::ranges::copy(places.back(), std::back_inserter(places[kMaxOfKind - 1]));
    }
    for (size_t i = 0; i < places.size(); ++i)
      add(std::move(places[i]), is_scattered && i + 1 == places.size());
  }

  void AddMismatch(std::vector<const Wait*> sides) {
    std::ranges::stable_sort(sides, std::greater(), Size);
    Stall found{.kind = HangKind::kMismatch, .waits = sides};
    Members all;
    int64_t disagreed_ns = trace::kMaxTimeNs;
    for (const Wait* side : sides) {
      std::ranges::copy(side->members, std::back_inserter(all));
      found.duration_ns = std::max(found.duration_ns, side->longest_ns);
      disagreed_ns = std::min(disagreed_ns, side->longest_ns);
    }
    if (disagreed_ns + since_ns_ < kConclusiveNs) return;
    for (const size_t member : all) in_mismatch_[member] = true;
    found.culprits = Without(all, Size(sides[0]) > Size(sides[1]) ? sides[0]->members : Members());
    if (HasRoom(found.kind)) Add(std::move(found), all);
  }

  // Returns the members whose collective is open in the background while they do something else.
  Members Elsewhere(const Members& cycle) const {
    Members elsewhere;
    // Whether some member's wait was visible in a span or a stack, where another's would be too.
    bool seen_in_span = false;
    bool seen_in_stack = false;
    for (const size_t member : cycle) {
      const trace::ThreadState* thread = PrimaryThread(*membership_[member].worker);
      if (thread == nullptr) continue;
      if (IsCommunicating(*thread)) {
        (thread->open_spans.empty() ? seen_in_stack : seen_in_span) = true;
      } else if (!thread->native_stack.empty() &&
                 !thread->native_stack.ends_with(trace::kIncompleteFrame)) {
        elsewhere.push_back(member);
      }
    }
    std::erase_if(elsewhere, [&](size_t member) {
      const trace::ThreadState& thread = *PrimaryThread(*membership_[member].worker);
      const bool would_show = !thread.open_spans.empty() || !thread.python_stack.empty();
      return !seen_in_stack && !(seen_in_span && would_show);
    });
    return elsewhere;
  }

  void AddCycle(const Members& cycle) {
    if (const Members elsewhere = Elsewhere(cycle); !elsewhere.empty()) {
      for (const size_t member : elsewhere) ClassifyLate(member);
      return;
    }
    Stall found{.kind = HangKind::kCycle};
    std::map<const Wait*, Members> sides;
    for (const size_t member : cycle) {
      const auto [side, added] = sides.try_emplace(graph_.WaitOf(member));
      if (added) found.waits.push_back(side->first);
      side->second.push_back(member);
    }
    std::ranges::stable_sort(found.waits, std::greater(),
                             [&](const Wait* wait) { return sides[wait].size(); });
    const Members& most = sides[found.waits[0]];
    found.culprits =
        Without(cycle, IsMostOf(most.size(), cycle.size()) && sides.size() > 1 ? most : Members());
    // A cycle is conclusive only if each member has done nothing since it entered, and so is surely
    // blocked there.
    int64_t needed_ns = kConclusiveNs;
    for (const auto& [wait, members] : sides) {
      found.duration_ns = std::max(found.duration_ns, wait->longest_ns);
      if (wait->is_queued || wait->shortest_ns - LeastStalledNs(members) > kSameCallNs) {
        needed_ns = std::max(needed_ns, ThresholdFor(*wait));
      }
    }
    const int64_t stalled_ns = LeastStalledNs(cycle) + since_ns_;
    if (stalled_ns < kConclusiveNs || !HasRoom(found.kind)) return;
    if (stalled_ns < needed_ns) found.caveat = Caveat::kNotLongYet;
    Add(std::move(found), cycle);
  }

  // Classifies a member that waits for nobody.
  void Classify(size_t member) {
    const Wait* own = graph_.WaitOf(member);
    const bool is_awaited = graph_.LongestWaitFor({member}) != nullptr;
    if (!membership_[member].answered()) {
      if (is_awaited) gone_[membership_[member].presence].push_back(member);
    } else if (own != nullptr && !IsInBackground(member, *own)) {
      // Both ends of a transfer get the same key.
      const trace::Milestone& each = *own->collective;
      const int32_t rank = each.peer >= 0 ? membership_[member].rank : -1;
      inside_[{each.group, each.number, std::min(rank, each.peer), std::max(rank, each.peer)}]
          .push_back(member);
    } else if (is_awaited) {
      ClassifyLate(member);
    } else {
      alone_.push_back(member);
    }
  }

  // A send or a receive that is asynchronous may stay open until somebody asks for its result.
  bool IsInBackground(size_t member, const Wait& wait) const {
    if (membership_[member].WaitFor(*wait.collective) != nullptr) return false;
    if (wait.shortest_ns - membership_[member].stalled_ns > kMovedOnNs) return true;
    const trace::ThreadState* thread = PrimaryThread(*membership_[member].worker);
    return wait.collective->peer >= 0 &&
           trace::CollectiveType::Of(wait.collective->name).end == trace::SpanEnd::kLate &&
           thread != nullptr && !thread->python_stack.empty() && !IsCommunicating(*thread);
  }

  void ClassifyLate(size_t member) {
    const Wait* wait = graph_.LongestWaitFor({member});
    if (wait == nullptr) return;
    int64_t needed_ns = ThresholdFor(*wait);
    if (!membership_[member].worker->recent_step_ns.empty()) {
      needed_ns = std::max(needed_ns, Longest(&HangThresholds::wait_ns, {member}, wait));
    }
    const int64_t stalled_ns = membership_[member].stalled_ns + since_ns_;
    if (wait->longest_ns + since_ns_ < needed_ns) {
      late_[Caveat::kNotLongYet].push_back(member);
    } else if (stalled_ns < Scale(needed_ns, kAdvancingShare) || busy_[member] ||
               HasJustBegunASpan(member)) {
      late_[Caveat::kAdvances].push_back(member);
    } else {
      late_[PauseCaveat({member}, wait->longest_ns)].push_back(member);
    }
  }

  // Why a stall that is long for this job may still be a pause of one of the members, or kNone.
  Caveat PauseCaveat(const Members& members, int64_t duration_ns) const {
    Pause pause = Pause::kNone;
    for (const size_t member : members) pause = std::max(pause, PauseAt(PlaceOf(member)));
    if (duration_ns + since_ns_ >= LongestPauseNs(pause)) return Caveat::kNone;
    return pause == Pause::kLongTask ? Caveat::kLongTask : Caveat::kMayReturn;
  }

  bool HasJustBegunASpan(size_t member) const {
    const Location place = PlaceOf(member);
    return place.span != nullptr && place.thread->open_spans.back().age_ns < kFreshSpanNs;
  }

  // When a rank dies, the collective fails on some of the others, which then look late too. They
  // are not to blame.
  void DropLateBecauseOfSilent() {
    const auto silent = gone_.find(Presence::kSilent);
    if (silent == gone_.end()) return;
    const Wait* wait = graph_.LongestWaitFor(silent->second);
    for (auto& [caveat, members] : late_) {
      std::erase_if(members,
                    [&](size_t member) { return graph_.LongestWaitFor({member}) == wait; });
    }
  }

  void AddLate(const Members& members, Caveat caveat) {
    AddForEachPlace(ByPlace(members), [&](Members late, bool is_scattered) {
      const Wait* wait = graph_.LongestWaitFor(late);
      Add({.kind = HangKind::kNeverArrived,
           .culprits = std::move(late),
           .waits = {wait},
           .is_scattered = is_scattered,
           .duration_ns = wait->longest_ns,
           .caveat = caveat});
    });
  }

  void AddInside(const Members& members) {
    if (!HasRoom(HangKind::kInCollective)) return;
    const Wait* wait = graph_.WaitOf(members[0]);
    Stall found{
        .kind = HangKind::kInCollective, .waits = {wait}, .duration_ns = LeastStalledNs(members)};
    std::ranges::copy_if(members, std::back_inserter(found.culprits), [this](size_t member) {
      const trace::ThreadState* thread = PrimaryThread(*membership_[member].worker);
      return thread != nullptr && (thread->state == trace::RunState::kStopped ||
                                   thread->state == trace::RunState::kUninterruptible);
    });
    if (found.culprits.empty()) found.culprits = members;
    if (found.duration_ns < ThresholdFor(*wait)) found.caveat = Caveat::kNotLongYet;
    Add(std::move(found), members);
  }

  void AddGone(const Members& members, Presence presence) {
    const Wait* wait = graph_.LongestWaitFor(members);
    const int64_t needed_ns = membership_[members[0]].unknown()
                                  ? std::max(ThresholdFor(*wait), kMayReturnNs)
                                  : Longest(&HangThresholds::silence_ns, wait->members, wait);
    Add({.kind = presence == Presence::kLeftOut ? HangKind::kLeftOut : HangKind::kUnresponsive,
         .culprits = members,
         .waits = {wait},
         .duration_ns = wait->longest_ns,
         .caveat = wait->longest_ns < needed_ns ? Caveat::kNotLongYet : Caveat::kNone});
  }

  // Whether anything besides the step's age shows that the member is stuck, and not doing other
  // work.
  bool IsSeenStuck(size_t member) const {
    const trace::WorkerInfo& worker = *membership_[member].worker;
    const Location place = PlaceOf(member);
    if (place.span != nullptr) return !HasJustBegunASpan(member);
    return !HasEndlessSteps(worker) || (place.cause == Cause::kBlocked && IsInModel(*place.thread));
  }

  void AddStuck() {
    Members stuck;
    Members unsure;
    for (const size_t member : alone_) {
      const Member& who = membership_[member];
      if (!who.worker->step || !who.worker->step->inside) continue;
      const int64_t needed_ns = ThresholdsOf(*who.worker, nullptr).step_ns;
      if (who.stalled_ns >= needed_ns) {
        stuck.push_back(member);
      } else if (needed_ns == trace::kMaxTimeNs || who.stalled_ns + since_ns_ >= needed_ns) {
        unsure.push_back(member);
      }
    }
    if (stuck.empty()) {
      if (!unsure.empty())
        Add({.culprits = unsure,
             .is_scattered = ByPlace(unsure).size() > 1,
             .duration_ns = LeastStalledNs(unsure),
             .caveat = Caveat::kMayBeBusy});
      return;
    }
    // The stuck members may be waiting for dead ones, in collectives that are not marked or that
    // return at once.
    Members gone;
    for (size_t i = 0; i < membership_.members().size(); ++i) {
      if (membership_[i].presence == Presence::kSilent ||
          membership_[i].presence == Presence::kDied)
        gone.push_back(i);
    }
    if (!gone.empty() && stuck.size() == alone_.size()) {
      return Add(
          {.kind = HangKind::kUnresponsive, .culprits = gone, .duration_ns = LeastStalledNs(stuck)},
          stuck);
    }
    std::vector<Members> places = ByPlace(stuck);
    Members waiting;
    if (places.size() > 1 && IsMostOf(places[0].size(), stuck.size())) {
      waiting = std::move(places[0]);
      places.erase(places.begin());
    }
    AddForEachPlace(std::move(places), [&](Members culprits, bool is_scattered) {
      const bool is_sure =
          std::ranges::any_of(culprits, [this](size_t i) { return IsSeenStuck(i); });
      const int64_t stalled_ns = LeastStalledNs(culprits);
      const Caveat caveat = is_sure ? PauseCaveat(stuck, stalled_ns) : Caveat::kMayBeBusy;
      Add({.culprits = std::move(culprits),
           .is_scattered = is_scattered,
           .duration_ns = stalled_ns,
           .caveat = caveat},
          waiting);
    });
  }

  const Membership& membership_;
  const WaitGraph& graph_;
  const int64_t since_ns_;
  const std::vector<bool>& busy_;
  std::vector<bool> in_mismatch_;
  std::map<const Wait*, int64_t> thresholds_;
  // The roots, by what they are doing.
  std::map<Caveat, Members> late_;
  std::map<std::tuple<std::string_view, int64_t, int32_t, int32_t>, Members> inside_;
  std::map<Presence, Members> gone_;
  Members alone_;
  std::vector<Stall> found_;
};

}  // namespace

std::vector<Stall> FindStalls(const Membership& membership, const WaitGraph& graph,
                              int64_t since_ns, const std::vector<bool>& busy) {
  return Search(membership, graph, since_ns, busy).Run();
}

}  // namespace profctl::analysis
