#include "analysis/hang/stall_text.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/hang/thread_text.h"
#include "analysis/hang/thresholds.h"
#include "base/text.h"

namespace profctl::analysis {
namespace {

using Caveat = Stall::Caveat;
using Presence = Member::Presence;

constexpr size_t kMaxSides = 4;

std::string_view Have(const Members& members) { return members.size() == 1 ? " has" : " have"; }

std::string OfGroup(const trace::Milestone& collective) {
  return collective.group.empty() ? "" : " of group " + collective.group;
}

// "`all_reduce` #812 of group dp", or "`send` #3 to rank 1 of group pp".
std::string NameCollective(const trace::Milestone& collective) {
  std::string text = absl::StrCat("`", collective.name, "` #", collective.number);
  if (collective.peer >= 0) {
    absl::StrAppend(&text, Sends(collective) ? " to" : " from", " rank ", collective.peer);
  }
  return text + OfGroup(collective);
}

std::string DescribeCaveat(Caveat caveat) {
  switch (caveat) {
    case Caveat::kNotLongYet:
      return "; for this job that is not yet long enough to be a hang, so look again later";
    case Caveat::kAdvances:
      return "; that is no hang as long as there is progress in other steps, collectives or spans";
    case Caveat::kMayBeBusy:
      return "; that may be a hang, other work, or the end of training";
    case Caveat::kMayReturn:
      return "; that may be a pause, such as a first checkpoint, so run `profctl snapshot` in a "
             "few "
             "seconds to see whether it lasts";
    case Caveat::kLongTask:
      return absl::StrCat(
          "; that looks like a checkpoint or an evaluation, which is called a hang only after ",
          FormatDuration(kLongTaskNs), ", so run `profctl snapshot` again when it should be over");
    case Caveat::kNone:
      break;
  }
  return "";
}

class StallDescriber {
 public:
  StallDescriber(const Membership& membership, const Stall& stall, int64_t since_ns)
      : membership_(membership),
        stall_(stall),
        since_ns_(since_ns),
        who_(membership.Name(stall.culprits)) {}

  std::string Describe() const {
    switch (stall_.kind) {
      case HangKind::kMismatch:
        return Mismatch();
      case HangKind::kCycle:
        return Cycle();
      case HangKind::kUnresponsive:
        return absl::StrCat(Waiters(), "; ", who_, Silence(), Others());
      case HangKind::kNeverArrived:
        return absl::StrCat(Waiters(), "; ", who_, Lateness(), Others());
      case HangKind::kInCollective:
        return Inside();
      case HangKind::kLeftOut:
        return absl::StrCat(Waiters(), "; --ranks left out ", who_,
                            ", so ask without it to see whether ", one() ? "that" : "one of those",
                            " is to blame", Others());
      case HangKind::kStuck:
        break;
    }
    return Stuck();
  }

 private:
  std::string Time(int64_t ns) const { return FormatDuration(ns + since_ns_); }
  bool one() const { return stall_.culprits.size() == 1; }
  const Member& first() const { return membership_[stall_.culprits[0]]; }

  std::string Waiters() const {
    if (stall_.waits.empty()) {
      return absl::StrCat(membership_.Name(stall_.waiting), Have(stall_.waiting),
                          " stood still in a step for ", Time(stall_.duration_ns));
    }
    const Wait& wait = *stall_.waits[0];
    return absl::StrCat(membership_.Name(wait.members), Have(wait.members),
                        wait.is_queued ? " stood still for " : " waited ", Time(wait.longest_ns),
                        wait.is_queued ? " after starting " : " in ",
                        NameCollective(*wait.collective));
  }

  // Names the ranks that are held up and that the sentence has not mentioned.
  std::string Others() const {
    if (stall_.waits.empty()) return "";
    std::vector<bool> named(membership_.members().size());
    for (const Wait* wait : stall_.waits) {
      for (const size_t member : wait->members) named[member] = true;
    }
    Members others = stall_.waiting;
    std::erase_if(others, [&](size_t member) { return named[member]; });
    return others.empty() ? "" : absl::StrCat("; that also holds up ", membership_.Name(others));
  }

  // Returns text such as " has been in `load_batch` for 42.0 s, blocked in `read`", or nothing.
  std::string Place() const {
    const Location& place = stall_.place;
    if (stall_.is_scattered) return " are in various places";
    if (place.thread == nullptr) return "";
    const std::string state = DescribeState(*place.thread);
    const std::string_view is = one() ? " is" : " are";
    if (place.span == nullptr && place.function.empty())
      return state.empty() ? "" : absl::StrCat(is, " ", state);
    return absl::StrCat(place.span != nullptr
                            ? absl::StrCat(Have(stall_.culprits), " been in `", place.span->name,
                                           "` for ", Time(place.span->age_ns))
                            : absl::StrCat(is, " in `", place.function, "`"),
                        state.empty() ? "" : ", ", state);
  }

  std::string Lateness() const {
    const trace::Milestone& awaited = *stall_.waits[0]->collective;
    std::string text = stall_.caveat == Caveat::kNone
                           ? " never entered "
                           : absl::StrCat(Have(stall_.culprits), " not entered ");
    text += awaited.peer < 0 ? "it" : (Sends(awaited) ? "the receive" : "the send");
    const std::string place = Place();
    return place.empty() ? text : absl::StrCat(text, " and", place);
  }

  static std::string WhySilent(const trace::WorkerInfo& worker) {
    if (worker.status == trace::WorkerStatus::kTimeout) return worker.address + " timed out";
    return worker.address +
           (worker.status == trace::WorkerStatus::kLost ? " broke off" : " is unreachable");
  }

  std::string Silence() const {
    const std::string_view it_is = one() ? "it is" : "they are";
    if (first().presence == Presence::kDied) {
      const std::string_view place = stall_.place.name();
      return absl::StrCat(" died of ", NameSignal(first().worker->signal),
                          place.empty() ? "" : absl::StrCat(" in `", place, "`"));
    }
    std::vector<const trace::WorkerInfo*> silent(membership_.unplaced().begin(),
                                                 membership_.unplaced().end());
    for (const size_t member : stall_.culprits) {
      if (membership_[member].presence == Presence::kSilent &&
          membership_[member].worker != nullptr) {
        silent.push_back(membership_[member].worker);
      }
    }
    std::string addresses;
    if (!silent.empty()) {
      addresses = absl::StrCat(
          " (", WhySilent(*silent[0]),
          silent.size() > 1 ? absl::StrCat(", and ", silent.size() - 1, " more failed") : "", ")");
    }
    if (first().presence == Presence::kAbsent) {
      return absl::StrCat(one() ? " is" : " are", " not in the capture", addresses, ": ", it_is,
                          " dead, or ", one() ? "was" : "were",
                          " not among the addresses that answered");
    }
    const auto timed_out = [](const auto* each) {
      return each->status == trace::WorkerStatus::kTimeout;
    };
    std::string_view state = "stopped, dead";
    if (std::ranges::all_of(silent, timed_out)) state = "stopped";
    if (std::ranges::none_of(silent, timed_out)) state = "dead";
    return absl::StrCat(one() ? " does" : " do", " not answer", addresses, ": ", it_is, " ", state,
                        " or cut off");
  }

  template <typename Say>
  std::string Sides(std::string_view separator, const Say& say) const {
    std::vector<std::string> parts;
    for (const Wait* side : stall_.waits) {
      if (parts.size() == kMaxSides) {
        parts.push_back(absl::StrCat("and ", stall_.waits.size() - kMaxSides, " more"));
        break;
      }
      parts.push_back(membership_.Name(side->members) + say(*side));
    }
    return absl::StrJoin(parts, separator);
  }

  std::string Mismatch() const {
    const trace::Milestone& any = *stall_.waits[0]->collective;
    const auto entered = [](const Wait& side) {
      return absl::StrCat(" entered `", side.collective->name, "`");
    };
    return absl::StrCat("ranks disagree on collective #", any.number, OfGroup(any),
                        ", and have waited ", Time(stall_.duration_ns), ": ", Sides("; ", entered),
                        Others());
  }

  std::string Cycle() const {
    const auto waits = [](const Wait& side) {
      return absl::StrCat(side.members.size() == 1 ? " is in " : " are in ",
                          NameCollective(*side.collective));
    };
    return absl::StrCat("ranks have waited ", Time(stall_.duration_ns),
                        " for each other, in a cycle: ", Sides("; ", waits), Others());
  }

  std::string Inside() const {
    const Wait& wait = *stall_.waits[0];
    const std::string text = absl::StrCat(
        membership_.Name(wait.members), Have(wait.members), " been in ",
        NameCollective(*wait.collective), " for ", Time(stall_.duration_ns), ", though ",
        wait.collective->peer < 0 ? "every member" : "the peer", " has entered it");
    if (stall_.culprits.size() < wait.members.size() && !Place().empty())
      return absl::StrCat(text, "; ", who_, Place(), Others());
    return absl::StrCat(text,
                        stall_.caveat == Caveat::kNone
                            ? ": suspect the network, a device, or arguments that differ"
                            : "",
                        Others());
  }

  std::string Stuck() const {
    const std::string place = Place();
    std::string text = absl::StrCat(who_, Have(stall_.culprits), " stood still in step ",
                                    first().worker->step->number, " for ", Time(stall_.duration_ns),
                                    place.empty() ? "" : " and", place);
    if (stall_.waiting.empty()) return text;
    return absl::StrCat(text, "; ", membership_.Name(stall_.waiting),
                        " stand still too, all in one other place, and may be waiting");
  }

  const Membership& membership_;
  const Stall& stall_;
  const int64_t since_ns_;
  const std::string who_;
};

}  // namespace

std::string DescribeStall(const Membership& membership, const Stall& stall, int64_t since_ns) {
  return StallDescriber(membership, stall, since_ns).Describe() + DescribeCaveat(stall.caveat);
}

}  // namespace profctl::analysis
