// The longest spans of some workers, in a stretch of time. A span is at least as long as those
// inside it, so what is kept still nests. Not thread-safe.

#ifndef PROFCTL_ANALYSIS_REPORT_TIMELINE_H_
#define PROFCTL_ANALYSIS_REPORT_TIMELINE_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "analysis/report/shown_workers.h"
#include "analysis/summary/summary.h"
#include "base/json_writer.h"
#include "trace/file/capture_reader.h"
#include "trace/model/event.h"

namespace profctl::analysis::report {

class Timeline {
 public:
  // Covers the worst step, or the whole capture if no step was judged. `summary` must outlive it.
  Timeline(const Summary& summary, const ShownWorkers& shown);

  // The part of the capture that Add needs.
  const trace::Selection& selection() const { return selection_; }

  void Add(const trace::EventBatch& batch);
  void Write(JsonWriter& json) const;

 private:
  // For a hang the whole capture is shown, since it is the end that matters.
  bool is_hung() const { return verdict_.status == Verdict::Status::kHung; }

  struct Span {
    int64_t start_ns = 0;
    int64_t duration_ns = 0;
    uint16_t depth = 0;
    trace::Kind kind = trace::Kind::kSpan;
    bool cut = false;
    bool blamed = false;        // A finding names it, so it is kept however short it is.
    bool communicates = false;  // It is a kernel of NCCL's.
    uint64_t track = 0;
    std::string track_name;
    std::string name;
  };

  const Verdict& verdict_;
  trace::Selection selection_;
  std::vector<std::string> blamed_names_;
  std::map<size_t, std::vector<Span>> spans_;  // By worker. Heaps, with the first to drop on top.
  int64_t seen_ = 0;
};

}  // namespace profctl::analysis::report

#endif  // PROFCTL_ANALYSIS_REPORT_TIMELINE_H_
