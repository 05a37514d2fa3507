#include "convert/export/linked_reading.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/status_macros.h"
#include "trace/model/gpu.h"

namespace profctl::trace {

absl::Status ReadLinked(
    CaptureReader& reader, const Selection& selection,
    absl::FunctionRef<absl::Status(const EventBatch&, std::span<const Launch>)> visit) {
  absl::Status status;
  const auto visit_work = [&](const EventBatch& work, std::span<const Launch> launches) {
    EventBatch batch = work;
    std::vector<std::string> args(launches.size());
    for (size_t i = 0; i < launches.size(); ++i) {
      Event& event = batch.events[i];
      if (!launches[i].span || event.args.Find<std::string_view>(kLaunchedByArg)) continue;
      AppendArg(args[i], {kLaunchedByArg, *launches[i].span});
      event.args = Args(args[i].append(event.args.bytes()));
    }
    if (status.ok()) status = visit(batch, launches);
  };
  GpuLaunches launches(reader.info());
  RETURN_IF_ERROR(reader.Read(selection, [&](const EventBatch& batch) {
    if (std::ranges::none_of(batch.names, RunsOnGpu, &Name::kind)) {
      status = visit(batch, {});
    } else {
      EventBatch rest = batch;
      std::erase_if(rest.events,
                    [&](const Event& event) { return RunsOnGpu(batch.names[event.name].kind); });
      status = visit(rest, {});
    }
    launches.Add(batch, visit_work);
    return status;
  }));
  launches.Finish(visit_work);
  return status;
}

}  // namespace profctl::trace
