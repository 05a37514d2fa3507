// Matrix products, convolutions and attention run in 32 bits. The edit is that those kernels run as
// fast as they do in 16. The other kernels would also move half the bytes, which is not counted.

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "analysis/advice/remedy.h"
#include "analysis/quantiles.h"
#include "analysis/thresholds.h"
#include "trace/model/gpu.h"

namespace profctl::analysis {
namespace {

double SpeedUpIn16Bits(std::string_view kernel) {
  const trace::Precision precision = trace::PrecisionOf(kernel);
  if (precision == trace::Precision::kOther) return 1;
  return precision == trace::Precision::kTf32 ? kHalfOverTf32 : kHalfOverFp32;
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
