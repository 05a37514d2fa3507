// What GPUs can do at most, by their makers' data sheets.

#ifndef PROFCTL_ANALYSIS_SUMMARY_GPU_PEAKS_H_
#define PROFCTL_ANALYSIS_SUMMARY_GPU_PEAKS_H_

#include <string_view>

namespace profctl::analysis {

// In a second.
struct GpuPeak {
  double flops = 0;
  double bytes = 0;
};

// `model` is as CUDA names it, and `type` that of a matrix product's operands, or "tf32". What is
// unknown is 0.
GpuPeak PeakOf(std::string_view model, std::string_view type);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_GPU_PEAKS_H_
