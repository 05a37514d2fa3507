// The job model at the depth of step summaries. Ranks that wait for each other are a team. In each
// step, each does its own work in one piece, and all go on some time after the last has finished.
// The graph has a timeline of its own, made of durations alone, and so needs no common clock.

#ifndef PROFCTL_ANALYSIS_STEPS_SUMMARY_MODEL_H_
#define PROFCTL_ANALYSIS_STEPS_SUMMARY_MODEL_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "analysis/findings/search.h"
#include "analysis/model/job_model.h"
#include "analysis/model/span_roles.h"
#include "analysis/verdict.h"
#include "trace/model/step_summary.h"

namespace profctl::analysis {

struct SummaryRow {
  std::vector<uint16_t> steps;  // Which of its worker's summaries each column is.
  WorkerSteps measured;         // On the capture's timeline.
  trace::GpuState gpu;
  bool has_collectives = false;
  int64_t unseen_wait_ns = 0;  // In a step: by how much its collectives outlast its waits.
  // In a step: the least that a member of each of its groups waits, added up, and the same of its
  // peers. Where that is far longer than theirs, the difference counts as its own time.
  int64_t transfer_ns = 0;
  int64_t slow_transfer_ns = 0;
  std::string slowest_group;
};

struct SummaryModel {
  JobModel model;
  std::vector<SummaryRow> rows;
  std::vector<Peers> groups;
  // By how much the slowest ranks' work alone exceeds the measured time, as a share of that.
  double replay_error = 0;
  bool is_cut_short = false;  // The oldest steps are left out, to bound memory.
};

enum class JudgedSteps : uint8_t { kAll, kSinceLastChange };

SummaryModel BuildSummaryModel(const trace::CaptureInfo& info, JudgedSteps judged);

// The name that findings and tables give a part.
std::string LabelOf(const trace::SummaryPart& part);
SpanRole RoleOf(const trace::SummaryPart& part);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_STEPS_SUMMARY_MODEL_H_
