#include "agent/sources/counters/counters.h"
#include "agent/sources/cupti/gpu_source.h"
#include "agent/sources/sampler/sampler.h"
#include "agent/sources/scheduler/scheduler.h"
#include "agent/sources/source.h"

namespace profctl::agent {

std::span<const SourceEntry> SourceTable() {
  static constexpr SourceEntry kTable[] = {
      {"counters", trace::kExtendedCategory, "use_extended_profiler", StartCounters},
      {"scheduler", trace::kKernelCategory, nullptr, StartScheduler},
      {"sample", trace::kSampleCategory, "use_sample_profiler", StartSampler},
      {"gpu", trace::kGpuCategory, "use_gpu_profiler", StartGpu, /*borrows=*/true},
  };
  return kTable;
}

}  // namespace profctl::agent
