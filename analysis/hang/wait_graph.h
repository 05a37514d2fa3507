// Who waits for whom. An edge leads from a member to its wait, and from a wait to the members that
// have not come that far, so a collective of N ranks takes about N edges and not N squared.
// It points into the Roster's CaptureInfo.

#ifndef PROFCTL_ANALYSIS_HANG_WAIT_GRAPH_H_
#define PROFCTL_ANALYSIS_HANG_WAIT_GRAPH_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "analysis/hang/roster.h"
#include "trace/model/capture_info.h"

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
  explicit WaitGraph(const Roster& roster);

  // Each is the waits that have one group and number, and different names.
  const std::vector<std::vector<const Wait*>>& mismatches() const { return mismatches_; }

  // The sets of members that wait for nobody outside the set. One of several members is a cycle.
  std::vector<Members> Roots() const;

  bool WaitsForAnyone(size_t member) const;

  // The one that it entered last, of those that others keep it in or else of all. May be null.
  const Wait* WaitOf(size_t member) const { return wait_of_[member]; }

  // The longest of the waits that any of `members` has not come to, or null.
  const Wait* LongestWaitFor(const Members& members) const;

  // Those that wait for `members`, directly or through others, without `members` themselves.
  Members HeldUpBy(const Members& members) const;

 private:
  struct Entry {
    size_t member;
    const trace::Milestone* collective;
  };
  struct Node {
    std::vector<size_t> out;
    std::vector<size_t> in;
    const Wait* longest = nullptr;  // Of the waits that lead here without passing a member.
  };

  void AddSeries(const Roster& roster, std::vector<Entry> entries, const Members& expected);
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
