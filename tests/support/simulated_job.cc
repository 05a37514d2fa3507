#include "tests/support/simulated_job.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "tests/support/job_plan.h"
#include "tests/support/job_recorder.h"
#include "tests/support/job_run.h"
#include "tests/support/rng.h"

namespace profctl::testing {
namespace {

using analysis::Cause;
using analysis::FindingKind;

absl::Status Check(const JobSpec& spec) {
  if (spec.ranks < 1 || spec.steps < 0 || spec.fillers < 0 || spec.step_ns < 0) {
    return absl::InvalidArgumentError("a job needs a rank, and no count or time may be negative");
  }
  const std::string_view topology = kTopologyNames[static_cast<size_t>(spec.topology)];
  int multiple = 1;
  if (spec.topology == Topology::kTensor || spec.topology == Topology::kRoles) multiple = 2;
  if (spec.topology == Topology::kPipeline) multiple = kStages;
  if (spec.ranks % multiple != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("the topology ", topology, " needs a multiple of ", multiple, " ranks"));
  }
  for (const Fault& fault : spec.faults) {
    if (!(fault.size > 0 && fault.size <= 100) || spec.steps == 0) {
      return absl::InvalidArgumentError("a fault needs a step, and a size above 0 and up to 100");
    }
    if (!HasClearTruth(spec.topology, fault.kind, spec.ranks)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the fault ", kFaultKindNames[static_cast<size_t>(fault.kind)],
          " has no clear culprit in the topology ", topology, " at ", spec.ranks, " ranks"));
    }
    for (const int rank : fault.ranks) {
      if (rank < 0 || rank >= spec.ranks) {
        return absl::InvalidArgumentError(absl::StrCat("the job has no rank ", rank));
      }
    }
  }
  return absl::OkStatus();
}

std::vector<int> DrawRanks(const JobSpec& spec, FaultKind kind, Rng rng) {
  std::set<int> ranks;
  if (kind == FaultKind::kGc || kind == FaultKind::kUneven || kind == FaultKind::kInput) {
    for (int rank = 0; rank < spec.ranks; ++rank) ranks.insert(rank);
  } else if (kind == FaultKind::kStage) {
    for (int rank = rng.Below(kStages); rank < spec.ranks; rank += kStages) ranks.insert(rank);
  } else {
    // A scorer has so much slack that slowing it seldom costs anything.
    const int among = spec.topology == Topology::kRoles ? spec.ranks / 2 : spec.ranks;
    const int count = kind == FaultKind::kSeveral ? std::min(2 + rng.Below(3), among / 4) : 1;
    for (int draw = 0; std::ssize(ranks) < count; ++draw) ranks.insert(rng.For(draw).Below(among));
  }
  return {ranks.begin(), ranks.end()};
}

Cause DrawCause(FaultKind kind, Rng rng) {
  switch (kind) {
    case FaultKind::kCompute:
    case FaultKind::kUneven:
    case FaultKind::kStage:
      return Cause::kCompute;
    case FaultKind::kBlocked:
    case FaultKind::kStall:
    case FaultKind::kInput:
      return Cause::kBlocked;
    case FaultKind::kPreempted:
      return Cause::kPreempted;
    case FaultKind::kSeveral:
      return std::array{Cause::kCompute, Cause::kBlocked, Cause::kPreempted}[rng.Below(3)];
    case FaultKind::kGc:
      return Cause::kGc;
    case FaultKind::kLink:
      return Cause::kTransfer;
  }
  return Cause::kUnknown;
}

FindingKind KindOf(FaultKind kind) {
  if (kind == FaultKind::kGc || kind == FaultKind::kUneven) return FindingKind::kRotatingStraggler;
  if (kind == FaultKind::kStall) return FindingKind::kStall;
  if (kind == FaultKind::kStage) return FindingKind::kUnbalancedStage;
  if (kind == FaultKind::kInput) return FindingKind::kInputBound;
  return FindingKind::kStraggler;
}

// Any span with work of its own may have the fault, at any depth.
absl::Status DrawWhere(const JobPlan& plan, Fault& fault, Rng rng) {
  std::set<std::string_view> spans;
  for (const Action& action : plan.ranks[fault.ranks[0]].actions) {
    if (action.type == Action::Type::kWork) spans.insert(action.name.text);
  }
  if (!fault.where.empty()) {
    if (spans.contains(fault.where)) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("rank ", fault.ranks[0], " has no span ",
                                                   fault.where, ": it has ",
                                                   absl::StrJoin(spans, ", ")));
  }
  if (fault.kind == FaultKind::kInput) {
    fault.where = "read";
  } else if (fault.kind == FaultKind::kStage) {
    fault.where = std::array{"matmul", "norm", "matmul_backward"}[rng.Below(3)];
  } else {
    fault.where = *std::next(spans.begin(), rng.Below(spans.size()));
  }
  return absl::OkStatus();
}

FaultTruth Tell(const JobPlan& plan, const PlantedFault& planted, const RunResult& run) {
  const Fault& fault = planted.fault;
  FaultTruth truth{KindOf(fault.kind), fault.ranks, {}, {fault.where}, planted.cause};
  if (fault.kind == FaultKind::kGc) {
    truth.ranks = run.paused;
    truth.where = {"gc"};
  } else if (fault.kind == FaultKind::kUneven) {
    truth.where = {"matmul_backward", "matmul"};
  } else if (fault.kind == FaultKind::kLink) {
    std::set<int> neighbours;
    std::set<std::string> names;
    for (const Action& action : plan.ranks[fault.ranks[0]].actions) {
      if (action.channel < 0) continue;
      const Channel& channel = plan.channels[action.channel];
      neighbours.insert(channel.ranks.begin(), channel.ranks.end());
      names.emplace(action.name.text);
    }
    truth.neighbours.assign(neighbours.begin(), neighbours.end());
    truth.where.assign(names.begin(), names.end());
  }
  return truth;
}

}  // namespace

bool HasClearTruth(Topology topology, FaultKind fault, int ranks) {
  const bool pipeline = topology == Topology::kPipeline;
  const bool tensor = topology == Topology::kTensor;
  const bool roles = topology == Topology::kRoles;
  int peers = ranks;  // With the same role.
  if (pipeline) peers /= kStages;
  if (roles) peers /= 2;
  switch (fault) {
    case FaultKind::kCompute:
    case FaultKind::kBlocked:
    case FaultKind::kPreempted:
    case FaultKind::kGc:
    case FaultKind::kStall:
      return peers >= 3;
    case FaultKind::kSeveral:
      return !pipeline && peers >= 8;
    case FaultKind::kUneven:
      return !roles && (tensor ? ranks >= 8 : peers >= 4);
    case FaultKind::kStage:
      return pipeline;
    case FaultKind::kInput:
      return !pipeline && !roles;
    case FaultKind::kLink:
      return (tensor || pipeline) && ranks >= 16;
  }
  return false;
}

absl::StatusOr<Truth> SimulateJob(JobSpec spec, const std::string& path) {
  RETURN_IF_ERROR(Check(spec));
  const Rng rng(spec.seed);
  if (spec.step_ns == 0) spec.step_ns = std::llround(rng.For("step").LogUniform(10e6, 60e6));
  const JobPlan plan = PlanJob(spec);

  std::vector<PlantedFault> faults;
  for (Fault fault : spec.faults) {
    const Rng own = rng.For("plant").For(faults.size());
    if (fault.ranks.empty()) fault.ranks = DrawRanks(spec, fault.kind, own.For("ranks"));
    std::ranges::sort(fault.ranks);
    RETURN_IF_ERROR(DrawWhere(plan, fault, own.For("where")));
    faults.push_back({fault, DrawCause(fault.kind, own.For("cause"))});
  }

  ASSIGN_OR_RETURN(trace::CaptureWriter writer, trace::CaptureWriter::Create(path));
  JobRecorder recorder(spec, plan, std::move(writer));
  const RunResult run = RunJob(spec, plan, faults, /*fault_free=*/false, &recorder);
  RETURN_IF_ERROR(recorder.Finish(run.from_ns, run.to_ns));

  Truth truth{.mean_step_ns = std::llround(run.mean_step_ns), .spans = recorder.spans()};
  if (faults.empty()) return truth;
  const RunResult fault_free = RunJob(spec, plan, faults, /*fault_free=*/true, nullptr);
  truth.cost_ns_per_step = std::llround(run.mean_step_ns - fault_free.mean_step_ns);
  for (const PlantedFault& planted : faults) truth.faults.push_back(Tell(plan, planted, run));
  return truth;
}

std::string TruthJson(const Truth& truth) {
  const auto append = [](std::string* out, const FaultTruth& fault) {
    absl::StrAppend(out, R"({"kind": ")",
                    analysis::kFindingKindNames[static_cast<size_t>(fault.kind)],
                    R"(", "ranks": [)", absl::StrJoin(fault.ranks, ", "), R"(], "where": [")",
                    absl::StrJoin(fault.where, R"(", ")"), R"("], "cause": ")",
                    analysis::kCauseNames[static_cast<size_t>(fault.cause)], R"("})");
  };
  return absl::StrCat(R"({"faults": [)", absl::StrJoin(truth.faults, ", ", append),
                      R"(], "cost_ns_per_step": )", truth.cost_ns_per_step, R"(, "mean_step_ns": )",
                      truth.mean_step_ns, R"(, "spans": )", truth.spans, "}");
}

}  // namespace profctl::testing
