// Some workers' memory over the capture: each allocator's bytes in use, resident memory and the
// devices' counters. Each slice of time keeps its highest and lowest value, so no peak is lost.
// Not thread-safe.

#ifndef PROFCTL_ANALYSIS_REPORT_MEMORY_CURVES_H_
#define PROFCTL_ANALYSIS_REPORT_MEMORY_CURVES_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/report/shown_workers.h"
#include "analysis/summary/summary.h"
#include "base/json_writer.h"
#include "trace/model/event.h"

namespace profctl::analysis::report {

class MemoryCurves {
 public:
  // `summary` must outlive it.
  MemoryCurves(const Summary& summary, const ShownWorkers& shown);

  void Add(const trace::EventBatch& batch);
  void Write(JsonWriter& json) const;

 private:
  struct Slice {
    int64_t most = INT64_MIN;
    int64_t least = INT64_MAX;
    int64_t last = 0;
    int64_t last_ns = -1;  // Negative while it has no value.
  };
  struct Curve {
    bool allocator = false;
    int64_t least = 0;  // Below zero by the size of older blocks that were freed.
    std::vector<Slice> slices;
  };
  using Curves = std::map<std::string, Curve, std::less<>>;

  size_t SliceOf(int64_t ns) const;
  void WriteEdge(size_t worker, const Curve& curve, bool upper, JsonWriter& json) const;
  void WriteCurve(size_t worker, std::string_view name, const Curve& curve, JsonWriter& json) const;

  const Summary& summary_;
  std::map<size_t, Curves> workers_;
  bool thinned_ = false;
};

}  // namespace profctl::analysis::report

#endif  // PROFCTL_ANALYSIS_REPORT_MEMORY_CURVES_H_
