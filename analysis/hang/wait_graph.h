// Who waits for whom. An edge leads from a member to its wait, and from a wait to the members that
// have not come that far, so a collective of N ranks takes about N edges and not N squared. It
// points into the Membership's CaptureInfo.

#ifndef PROFCTL_ANALYSIS_HANG_WAIT_GRAPH_H_
#define PROFCTL_ANALYSIS_HANG_WAIT_GRAPH_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "analysis/hang/membership.h"
#include "trace/model/capture_info.h"
#include "trace/model/collective.h"

namespace profctl::analysis {

// The members that are in one collective, send or receive, under one name.
struct Wait {
  const trace::Milestone* collective = nullptr;
  Members members;
  int64_t longest_ns = 0;
  int64_t shortest_ns = 0;
  bool is_queued = false;  // The call has returned, and the collective cannot have ended.
};

// Whether it is a send, and not a receive or a collective of a whole group.
bool Sends(const trace::Milestone& collective);

class WaitGraph {
 public:
  explicit WaitGraph(const Membership& membership);

  // Each mismatch is a set of waits with the same group and number, but different names.
  const std::vector<std::vector<const Wait*>>& mismatches() const { return mismatches_; }

  // The sets of members that wait for nobody outside the set. A set of several members is a cycle.
  std::vector<Members> Roots() const;

  bool WaitsForAnyone(size_t member) const;

  // The wait that the member entered last, preferring those in which others keep it. May be null.
  const Wait* WaitOf(size_t member) const { return wait_of_[member]; }

  // The longest wait in a collective that any of `members` has not reached, or null.
  const Wait* LongestWaitFor(const Members& members) const;

  // The members that wait for `members`, directly or through others, excluding `members`
  // themselves.
  Members HeldUpBy(const Members& members) const;

 private:
  struct Entry {
    size_t member;
    const trace::Milestone* collective;
    trace::CollectiveType type;
    // How long the member has been in the collective or in a recorded wait for it, if it is.
    std::optional<int64_t> inside_ns;
  };
  struct Node {
    std::vector<size_t> out;
    std::vector<size_t> in;
    const Wait* longest = nullptr;  // The longest wait that leads here without passing a member.
  };

  void AddSeries(const Membership& membership, std::vector<Entry> entries, const Members& expected);
  void AddWait(const Wait& wait, size_t node);
  void Link(size_t from, size_t to);
  std::vector<size_t> FinishingOrder() const;

  size_t members_;
  std::vector<Node> nodes_;  // The members come first.
  std::deque<Wait> waits_;
  std::vector<const Wait*> wait_of_;
  std::vector<std::vector<const Wait*>> mismatches_;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_HANG_WAIT_GRAPH_H_
