// What the detectors share. A detector proposes edits of the job model, as suspects. Each edit is
// applied before the next detector runs, so that no stretch of time is found twice.

#ifndef PROFCTL_ANALYSIS_FINDINGS_SEARCH_H_
#define PROFCTL_ANALYSIS_FINDINGS_SEARCH_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "analysis/model/job_model.h"
#include "analysis/thresholds.h"
#include "analysis/verdict.h"

namespace profctl::analysis {

// Work that looks too long, before it has been explained and priced.
struct Suspect {
  // How much less work a node would have.
  struct Cut {
    NodeId node;
    int64_t ns;
  };
  struct Example {
    Cell slow;
    Cell usual;  // What it should have been like.
    int64_t excess_ns;
  };

  void ApplyFix(Graph::Work& work) const {
    for (const Cut& cut : cuts) work[cut.node] -= cut.ns;
  }
  // The size of one of its delays, and of all that one of its workers has.
  int64_t UsualExcessNs() const;
  double CutNsPerWorker() const;

  Finding finding;  // Its `where` is empty until it is explained.
  Side side = Side::kHost;
  std::vector<Cut> cuts;
  std::vector<Example> examples;
  double least_cost = kLeastCost;  // The share of a step from which it is told.
  bool is_partial = false;  // Its steps are no longer than its peers', and only some stretches are.
  bool is_common = false;   // All peers have it.
  bool is_lasting = true;   // Otherwise it comes and goes, as noise does.
};

// The rows of one role in one job. Without roles, a pipeline's stages are told by their transfers.
struct Peers {
  std::vector<size_t> rows;
  bool has_transfers = false;
  bool exchanges = false;  // Its own rows send to each other.
};
std::vector<Peers> GroupPeers(const JobModel& model);

// A pipeline's stages: the groups of one job that send and receive, and have as many replicas each.
// A server and its clients do not.
using Pipeline = std::vector<const Peers*>;
std::vector<Pipeline> FindPipelines(const JobModel& model, const std::vector<Peers>& groups);

struct Search {
  // Does nothing with one that has no cuts.
  void Add(Suspect suspect);
  int64_t OfStep(double share) const;
  size_t columns() const { return model.grid.columns(); }
  // What is left of a piece after the edits so far.
  int64_t Left(const Piece& piece) const;
  // The sides on which the rows' own work can be compared.
  std::vector<Side> OwnSides(std::span<const size_t> rows) const;
  bool CanBlame(size_t row, Side side) const {
    return side != Side::kHost || model.rows[row].knows_host;
  }

  const JobModel& model;
  const std::vector<Peers>& groups;
  // Work that is only estimated counts as measured. Otherwise a rank is slower than another only by
  // as much as is certain.
  bool trusts_estimates = false;
  Graph::Work work;  // With the suspects so far fixed.
  std::vector<Suspect> suspects;
};

// The detectors. Each is a row in diagnosis.cc.
void FindDataWaits(Search& search);
void FindSlowTransfers(Search& search);
void FindStragglers(Search& search);
void FindUnbalancedStages(Search& search);
void FindPauses(Search& search);
void FindCommonStalls(Search& search);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_FINDINGS_SEARCH_H_
