#include "agent/gpu/gpu_source.h"
#include "agent/sources/counters.h"
#include "agent/sources/sampler.h"
#include "agent/sources/scheduler.h"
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
