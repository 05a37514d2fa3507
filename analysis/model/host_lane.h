// The host's lane of one worker: the moments at which its steps' threads call, launch and wait, in
// program order. Autograd's thread is part of it, since the step's thread waits while that works.

#ifndef PROFCTL_ANALYSIS_MODEL_HOST_LANE_H_
#define PROFCTL_ANALYSIS_MODEL_HOST_LANE_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "analysis/model/job_model.h"
#include "analysis/model/joins.h"

namespace profctl::analysis {

// What the GPU's lanes need of it.
struct HostLane {
  // A node, and the place of the work that follows it.
  struct Moment {
    int64_t time_ns;
    NodeId node;
    uint32_t column;
    uint32_t stretch;
  };
  // A wait that still lacks its edges to what ended it.
  struct DeviceWait {
    Wait wait;
    Moment end;
  };
  struct Call {
    const Collective* collective;
    Moment moment;  // With the place of the work before it.
  };

  // The last moment up to then, which must not be before the first.
  const Moment& At(int64_t ns) const;

  std::vector<Moment> moments;
  std::vector<DeviceWait> device_waits;
  std::vector<Call> device_calls;  // Of collectives that are queued or run on the GPU.
};

// Adds it to the graph, with the collectives that run on the host. `waits` are the worker's waits
// for anything else, in order of their ends.
HostLane AddHostLane(size_t row, const std::vector<Wait>& waits, JobModel& model, Joins& joins);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_MODEL_HOST_LANE_H_
