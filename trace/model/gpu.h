// How a capture holds GPU events. This is part of the file format.
//
// Kernels and copies are on their stream's track, and do not nest. Calls and NVTX ranges are on a
// track with the tid of the thread that made them, which need not be that thread's own track. A
// call and the work that it launched have the same kCorrelationArg, and a graph's one call has
// many.

#ifndef PROFCTL_TRACE_MODEL_GPU_H_
#define PROFCTL_TRACE_MODEL_GPU_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "trace/model/event.h"

namespace profctl::trace {

inline constexpr std::string_view kCorrelationArg = "correlation";  // int64_t
inline constexpr std::string_view kDeviceArg = "device";            // int64_t
inline constexpr std::string_view kStreamArg = "stream";            // int64_t
inline constexpr std::string_view kGridArg = "grid";                // text: "128,1,1"
inline constexpr std::string_view kBlockArg = "block";              // text
inline constexpr std::string_view kGraphArg = "graph";  // int64_t, where a graph launched it.
// A copy or a set also has kBytesArg.

// A worker lists a source of this name exactly if its process uses CUDA, whether or not NVML works.
inline constexpr std::string_view kNvmlSource = "nvml";
// A Kind::kGpuCounter is named "gpu0 temperature_c" and the like. The value of the one with this
// ending is NVML's mask of the reasons why the clocks are lowered.
inline constexpr std::string_view kThrottleCounterSuffix = " throttle_reasons";
// The reasons that slow a busy GPU: the power cap, and the hardware, thermal and power brakes.
inline constexpr uint64_t kSlowingThrottleReasons = 0x4 | 0x8 | 0x20 | 0x40 | 0x80;

constexpr bool RunsOnGpu(Kind kind) { return kind == Kind::kGpuKernel || kind == Kind::kGpuCopy; }

// In what a kernel multiplies matrices.
enum class Precision : uint8_t { kOther, kTf32, kFp32 };

// By parts of the names that cuBLAS, CUTLASS, cuDNN and PyTorch give kernels.
constexpr Precision PrecisionOf(std::string_view kernel) {
  // The first that fits decides.
  constexpr std::pair<std::string_view, Precision> kParts[] = {
      {"f16", Precision::kOther},
      {"tf32", Precision::kTf32},
      {"tensorop_s1688", Precision::kTf32},
      {"fmha_cutlassF_f32", Precision::kFp32},
      {"fmha_cutlassB_f32", Precision::kFp32},
      {"f32f32_f32f32", Precision::kFp32},
      {"sgemm", Precision::kFp32},
      {"scudnn", Precision::kFp32},
  };
  for (const auto& [part, precision] : kParts) {
    if (kernel.find(part) != std::string_view::npos) return precision;
  }
  return Precision::kOther;
}

// Events that overlap on one stream go on further lanes, whose ids differ in these bits.
inline constexpr int kLaneShift = 48;
inline constexpr uint32_t kMaxLanes = 1 << 10;

struct GpuStream {
  uint16_t device = 0;
  uint32_t stream = 0;

  // Its track has the tid 0.
  constexpr uint64_t TrackId(uint32_t lane = 0) const {
    return (uint64_t{1} << 62) | (uint64_t{lane} << kLaneShift) | (uint64_t{device} << 32) | stream;
  }
  std::string TrackName() const {
    return "GPU " + std::to_string(device) + " stream " + std::to_string(stream);
  }

  static constexpr bool IsTrack(uint64_t id) { return (id >> 62) == 1; }
  static constexpr GpuStream OfTrack(uint64_t id) {
    return {static_cast<uint16_t>(id >> 32), static_cast<uint32_t>(id)};
  }
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_MODEL_GPU_H_
