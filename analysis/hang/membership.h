// The members of one job: those that answered, and those that the others' ranks, world size and
// groups imply. It points into the CaptureInfo.

#ifndef PROFCTL_ANALYSIS_HANG_MEMBERSHIP_H_
#define PROFCTL_ANALYSIS_HANG_MEMBERSHIP_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "trace/model/capture_info.h"

namespace profctl::analysis {

struct Member {
  enum class Presence : uint8_t {
    kAnswered,
    kDied,     // It left a dump, well before the others did.
    kSilent,   // Its address refused, timed out or broke off.
    kAbsent,   // Nothing is known of it.
    kLeftOut,  // It is not among the ranks that were chosen.
  };

  int32_t rank = -1;
  Presence presence = Presence::kAbsent;
  const trace::WorkerInfo* worker = nullptr;  // Never null if it answered or died.
  int64_t stalled_ns = 0;
  std::vector<const trace::OpenSpan*> open_waits;  // Only the flight recorder knows them.

  // The open wait for that collective or, since they end in order, for an earlier one of its group.
  // Null if there is none.
  const trace::OpenSpan* WaitFor(const trace::Milestone& collective) const;

  bool answered() const { return presence == Presence::kAnswered; }
  bool unknown() const { return presence == Presence::kAbsent || presence == Presence::kLeftOut; }
};

// Indices into Membership::members().
using Members = std::vector<size_t>;

class Membership {
 public:
  // One for each job that has a worker that answered.
  static std::vector<Membership> OfJobs(const trace::CaptureInfo& info);

  const std::vector<Member>& members() const { return members_; }
  const Member& operator[](size_t member) const { return members_[member]; }

  std::optional<size_t> Find(int32_t rank) const;
  Members OfGroup(const std::string& group) const;

  // Whether two workers claim one rank, so that their collectives cannot be matched.
  bool repeats_rank() const { return repeats_rank_; }

  // The addresses that did not answer, and could not be matched to a rank.
  std::span<const trace::WorkerInfo* const> unplaced() const { return unplaced_; }

  // Names the members as NameRanks does.
  std::string Name(const Members& members) const;

 private:
  void Add(const trace::WorkerInfo& worker, int64_t last_end_ns);
  void AddUnseen(size_t limit, std::span<const trace::RankRange> wanted);

  std::vector<Member> members_;
  bool repeats_rank_ = false;
  std::map<int32_t, size_t> by_rank_;
  std::map<std::string_view, const trace::RankList*> groups_;
  std::vector<const trace::WorkerInfo*> unplaced_;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_HANG_MEMBERSHIP_H_
