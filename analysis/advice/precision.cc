// Matrix products, convolutions and attention run in 32 bits. The edit is that those kernels run as
// fast as they do in 16. The other kernels would also move half the bytes, which is not counted.

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "analysis/advice/remedy.h"
#include "analysis/quantiles.h"
#include "analysis/thresholds.h"

namespace profctl::analysis {
namespace {

// Parts of the names that cuBLAS, CUTLASS, cuDNN and PyTorch give kernels. The first that fits
// decides.
constexpr std::pair<std::string_view, double> kSpeedUps[] = {
    {"f16", 1},
    {"tf32", kHalfOverTf32},
    {"tensorop_s1688", kHalfOverTf32},
    {"fmha_cutlassF_f32", kHalfOverFp32},
    {"fmha_cutlassB_f32", kHalfOverFp32},
    {"f32f32_f32f32", kHalfOverFp32},
    {"sgemm", kHalfOverFp32},
    {"scudnn", kHalfOverFp32},
};

double SpeedUpIn16Bits(std::string_view kernel) {
  for (const auto& [part, factor] : kSpeedUps) {
    if (absl::StrContains(kernel, part)) return factor;
  }
  return 1;
}

}  // namespace

Remedy RemedyPrecision(const Study& study) {
  const JobModel& model = study.model;
  Remedy remedy;
  std::map<uint16_t, double> speed_ups;
  for (const size_t row : study.KernelRows()) {
    for (const Piece& piece : model.rows[row].of(Side::kDevice)) {
      const GpuWork& work = model.worker(row).gpu_work[piece.work];
      const auto [entry, added] = speed_ups.try_emplace(work.name);
      if (added) entry->second = SpeedUpIn16Bits(model.records->name(work.name));
      remedy.Cut(piece.node, Scale(piece.ns, 1 - (1 / entry->second)), work.launched_by);
    }
  }
  if (remedy.empty()) return remedy;
  remedy.where = remedy.Blamed(model);
  remedy.message = absl::StrCat(
      "the GPU multiplies matrices in 32 bits",
      remedy.where != trace::kStepName ? ", most of all in " + Quoted(remedy.where) : "",
      ". Try bfloat16, as with torch.autocast.");
  return remedy;
}

}  // namespace profctl::analysis
