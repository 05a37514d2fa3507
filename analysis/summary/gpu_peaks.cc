#include "analysis/summary/gpu_peaks.h"

#include "absl/strings/match.h"

namespace profctl::analysis {
namespace {

// Dense TFLOP/s, on tensor cores but for fp32, and GB/s.
struct DataSheet {
  std::string_view name_ends;
  double fp32;
  double tf32;
  double fp16;
  double fp8;
  double memory;
};
constexpr DataSheet kDataSheets[] = {
    {"V100-SXM2-16GB", 15.7, 0, 125, 0, 900},
    {"V100-SXM2-32GB", 15.7, 0, 125, 0, 900},
    {"Tesla T4", 8.1, 0, 65, 0, 320},
    {"A100-SXM4-40GB", 19.5, 156, 312, 0, 1555},
    {"A100-PCIE-40GB", 19.5, 156, 312, 0, 1555},
    {"A100-SXM4-80GB", 19.5, 156, 312, 0, 2039},
    {"A100 80GB PCIe", 19.5, 156, 312, 0, 1935},
    {"NVIDIA A10", 31.2, 62.5, 125, 0, 600},
    {"NVIDIA L4", 30.3, 60, 121, 242, 300},
    {"NVIDIA L40S", 91.6, 183, 362, 733, 864},
    {"H100 80GB HBM3", 67, 495, 989, 1979, 3350},
    {"H100 PCIe", 51, 378, 756, 1513, 2000},
    {"H100 NVL", 60, 417, 835, 1671, 3900},
    {"NVIDIA H200", 67, 495, 989, 1979, 4800},
    {"H200 NVL", 60, 417, 835, 1671, 4800},
    {"NVIDIA H20", 44, 74, 148, 296, 4000},
    {"NVIDIA B200", 75, 1100, 2250, 4500, 7700},
    {"NVIDIA GB200", 80, 1250, 2500, 5000, 8000},
};

double TeraflopsOf(const DataSheet& sheet, std::string_view type) {
  if (type == "float32") return sheet.fp32;
  if (type == "tf32") return sheet.tf32;
  if (type == "float16" || type == "bfloat16") return sheet.fp16;
  return type.starts_with("float8") ? sheet.fp8 : 0;
}

}  // namespace

GpuPeak PeakOf(std::string_view model, std::string_view type) {
  // A MIG slice's name has more at its end, and so has no peak.
  for (const DataSheet& sheet : kDataSheets) {
    if (absl::EndsWith(model, sheet.name_ends)) {
      return {1e12 * TeraflopsOf(sheet, type), 1e9 * sheet.memory};
    }
  }
  return {};
}

}  // namespace profctl::analysis
