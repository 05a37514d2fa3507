// Comes to a verdict. It sees every batch once, beside whatever else reads them, and then reads
// again only the few steps that it needs to explain a finding.
//
//   Judge judge(reader.info());
//   reader.Read({}, [&](const trace::EventBatch& batch) { judge.Add(batch); ... });
//   absl::StatusOr<Verdict> verdict = judge.Conclude(reader);
//
// Memory is bounded: past a limit of steps and collectives it judges a capture's beginning, or a
// snapshot's end.

#ifndef PROFCTL_ANALYSIS_VERDICT_JUDGE_H_
#define PROFCTL_ANALYSIS_VERDICT_JUDGE_H_

#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "analysis/verdict.h"
#include "trace/file/capture_reader.h"
#include "trace/stats/gpu_launches.h"

namespace profctl::analysis {

class Milestones;

class Judge {
 public:
  explicit Judge(const trace::CaptureInfo& info);
  ~Judge();

  void Add(const trace::EventBatch& batch);
  // Takes what trace::GpuLaunches gives.
  void AddGpuWork(const trace::EventBatch& work, std::span<const trace::Launch> launches);

  // Once.
  absl::StatusOr<Verdict> Conclude(trace::CaptureReader& reader);

 private:
  std::unique_ptr<Milestones> milestones_;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_VERDICT_JUDGE_H_
