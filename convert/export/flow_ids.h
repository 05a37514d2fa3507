// Gives the parts of one collective, or a send and its receive, the same number. It is computed
// from each part alone, so nothing is kept until the others come.
//
//   const FlowIds flows(reader.info().workers);
//   if (std::optional<Flow> flow = flows.Of(batch, collective)) Link(flow->id);

#ifndef PROFCTL_CONVERT_EXPORT_FLOW_IDS_H_
#define PROFCTL_CONVERT_EXPORT_FLOW_IDS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "trace/model/capture_info.h"
#include "trace/model/event.h"

namespace profctl::trace {

struct Flow {
  uint64_t id = 0;
  bool receives = false;
};

class FlowIds {
 public:
  explicit FlowIds(std::span<const WorkerInfo> workers);

  // Returns nothing if the collective does not say enough to find its other parts.
  std::optional<Flow> Of(const EventBatch& batch, const Event& collective) const;

  // Gives the same id for a GPU call and for the work that it launched.
  static std::optional<uint64_t> OfLaunch(const EventBatch& batch, const Event& event);

 private:
  struct Worker {
    std::optional<uint64_t> job;  // Absent where the job's workers cannot be told from another's.
    int32_t rank = -1;
    // A hash of the members of each defined group that it is in. Two groups may share a name.
    std::map<std::string, uint64_t, std::less<>> members;
  };

  void AddJob(uint64_t job, std::span<const size_t> indices, std::span<const WorkerInfo> workers);

  std::vector<Worker> workers_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_EXPORT_FLOW_IDS_H_
