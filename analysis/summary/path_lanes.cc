#include "analysis/summary/path_lanes.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "analysis/advice/critical_path.h"
#include "analysis/findings/caveats.h"
#include "analysis/model/build_model.h"
#include "analysis/thresholds.h"
#include "base/status_macros.h"
#include "trace/stats/gpu_launches.h"

namespace profctl::analysis {

absl::StatusOr<std::vector<PathLeg>> FindCriticalPath(trace::CaptureReader& reader) {
  auto records = std::make_unique<Records>(reader.info());
  trace::GpuLaunches launches(reader.info());
  const auto add_work = [&](const trace::EventBatch& work, std::span<const trace::Launch> links) {
    records->AddGpuWork(work, links);
  };
  RETURN_IF_ERROR(reader.Read({}, [&](const trace::EventBatch& batch) {
    records->Add(batch);
    launches.Add(batch, add_work);
    return absl::OkStatus();
  }));
  launches.Finish(add_work);
  ASSIGN_OR_RETURN(const JobModel model, BuildModel(reader, std::move(records)));
  if (model.grid.columns() < kFewestSteps || WhyModelFails(model)) return std::vector<PathLeg>();
  return FollowCriticalPath(model, UsesOfHosts(model)).legs;
}

void AddPathLanes(std::span<const PathLeg> legs, trace::Selection& selection) {
  std::map<size_t, trace::EventBatch> lanes;
  for (const PathLeg& leg : legs) {
    const int64_t start_ns = std::max(leg.start_ns, selection.from_ns);
    const int64_t end_ns = std::min(leg.end_ns, selection.to_ns);
    if (start_ns >= end_ns || !selection.Includes(leg.worker)) continue;
    lanes[leg.worker].events.push_back({.start_ns = start_ns,
                                        .end_ns = end_ns,
                                        .self_ns = end_ns - start_ns,
                                        .name = static_cast<uint32_t>(leg.part),
                                        .cut_start = start_ns != leg.start_ns,
                                        .cut_end = end_ns != leg.end_ns});
  }
  for (auto& [worker, lane] : lanes) {
    lane.worker = worker;
    lane.tracks = {{.id = trace::kCriticalPathTrack, .name = "critical path"}};
    for (const StepPartInfo& part : kStepParts)
      lane.names.push_back({trace::Kind::kSpan, part.word});
    selection.added.push_back(std::move(lane));
  }
}

}  // namespace profctl::analysis
