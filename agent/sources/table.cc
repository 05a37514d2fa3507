#include "agent/sources/counters/counters.h"
#include "agent/sources/cupti/gpu_source.h"
#include "agent/sources/nccl/nccl_source.h"
#include "agent/sources/nvml/nvml_source.h"
#include "agent/sources/sampler/sampler.h"
#include "agent/sources/sampler/wall_sampler.h"
#include "agent/sources/scheduler/scheduler.h"
#include "agent/sources/source.h"
#include "trace/model/gpu.h"

namespace profctl::agent {

std::span<const SourceEntry> SourceTable() {
  static constexpr SourceEntry kTable[] = {
      {"counters", trace::kExtendedCategory, "use_extended_profiler", StartCounters},
      {"scheduler", trace::kKernelCategory, nullptr, StartScheduler},
      {"sample", trace::kSampleCategory, "use_sample_profiler", StartSampler},
      {"wall_sample", trace::kWallSampleCategory, nullptr, StartWallSampler},
      {"gpu", trace::kGpuCategory, "use_gpu_profiler", StartGpu, /*borrows=*/true},
      {"nccl", trace::kStepCategory, nullptr, StartNccl},
      {trace::kNvmlSource, trace::kStepCategory, nullptr, StartNvml},
  };
  return kTable;
}

}  // namespace profctl::agent
