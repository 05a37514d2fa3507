// What the kinds of advice share. Each proposes one edit of the job model for all ranks, and a
// replay gives its price. A new kind is a file, and a row in advise.cc.

#ifndef PROFCTL_ANALYSIS_ADVICE_REMEDY_H_
#define PROFCTL_ANALYSIS_ADVICE_REMEDY_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/advice.h"
#include "analysis/advice/host_use.h"
#include "analysis/model/job_model.h"
#include "analysis/model/places.h"

namespace profctl::analysis {

struct Remedy {
  bool empty() const { return cuts.empty() && released.empty(); }
  // Takes `ns` off a node's work, which belongs to the span or kernel of that name.
  void Cut(NodeId node, int64_t ns, uint16_t name);
  // The name with the most weight.
  const std::string& Blamed(const JobModel& model) const;

  std::vector<std::pair<NodeId, int64_t>> cuts;
  std::vector<NodeId> released;        // Waits that no longer wait.
  std::map<uint16_t, double> weights;  // By name.
  std::string where;
  Place place;
  std::string message;  // What is wrong, and then what to try.
};

struct Study {
  // The rows whose kernels were recorded.
  std::vector<size_t> KernelRows() const;
  // "12" for so many in all judged steps of `rows` rows.
  std::string PerStep(size_t count, size_t rows) const;
  // Removes all the time with that use from the hosts' work, and sets `where` and `place`.
  Remedy RemoveUse(Use use) const;
  // The same for the share of their other time whose wall samples pass the filter.
  Remedy RemoveSampled(PlaceSearch::Filter filter) const;
  // Between steps a thread may only be waiting for its next task.
  bool IsInsideStep(size_t row, const Piece& piece, const WallSample& sample) const {
    return sample.time_ns > model.grid.steps[row][piece.column].start_ns;
  }

  const JobModel& model;
  std::vector<HostUse> hosts;  // By row.
  Graph::Work unobserved;      // The work as it would be without the capture.
  Surroundings surroundings{model};
  Breakdown breakdown{};
};

// The last work that was launched by then, or null.
const GpuWork* LastLaunch(const WorkerRecords& worker, int64_t ns);
bool CopiesToDevice(const JobModel& model, const GpuWork& work);
// A span's or a kernel's name in backticks. A kernel's may run to thousands of characters.
std::string Quoted(std::string_view name);

Remedy RemedyInput(const Study& study);
Remedy RemedyLaunches(const Study& study);
Remedy RemedyDeviceSyncs(const Study& study);
Remedy RemedyPrecision(const Study& study);
Remedy RemedyPageableCopies(const Study& study);
Remedy RemedyCollections(const Study& study);
Remedy RemedyCheckpoints(const Study& study);
Remedy RemedyGil(const Study& study);
Remedy RemedyCpuContention(const Study& study);
Remedy RemedyCommunication(const Study& study);
Remedy RemedyPipelineBubbles(const Study& study);
// `place` counts from 0, for the function that is blocked the most.
Remedy RemedyBlockingCalls(const Study& study, size_t place);

// A sentence, if the steps mostly wait in one place for the job's own threads or processes.
std::string DescribeWaitsForOthers(const Study& study);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_ADVICE_REMEDY_H_
