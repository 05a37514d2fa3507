#include "analysis/steps/summary_model.h"

#include <algorithm>
#include <map>
#include <memory>
#include <numeric>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "analysis/quantiles.h"
#include "analysis/steps/pace.h"
#include "analysis/thresholds.h"
#include "trace/model/collective.h"
#include "trace/stats/durations.h"

namespace profctl::analysis {
namespace {

using PartKind = trace::SummaryPart::Kind;

// Steps of all ranks together. With the verdict on them, they take about 600 MB.
constexpr size_t kMaxCells = 2'000'000;

// What choosing the steps needs of each.
struct StepMarks {
  bool is_recorded;
  bool has_collectives;
};

class SummaryModelBuilder {
 public:
  explicit SummaryModelBuilder(const trace::CaptureInfo& info)
      : info_(info), marks_(info.workers.size()) {
    model_.records = std::make_unique<Records>(info);
  }

  SummaryModel Build(JudgedSteps judged) && {
    for (size_t worker = 0; worker < info_.workers.size(); ++worker) ListSteps(worker);
    model_.grid = AlignSteps(*model_.records);
    if (model_.grid.columns() == 0) return std::move(built_);
    IndexSteps();
    KeepColumns(ChooseColumns(judged));
    model_.rows.resize(built_.rows.size());
    for (size_t row = 0; row < model_.rows.size(); ++row) MeasureRow(row);
    built_.groups = GroupPeers(model_);
    MeasureMeanStep();
    CompareTransfers();
    for (const std::vector<size_t>& team : ListTeams()) AddTeam(team);
    model_.Seal(0);
    return std::move(built_);
  }

 private:
  // The least wait of any member, in each step.
  struct GroupWaits {
    std::vector<int64_t> least_ns;
    std::vector<size_t> rows;
    size_t members = 0;
  };

  WorkerRecords& RecordsOf(size_t row) { return model_.records->workers[model_.grid.workers[row]]; }
  const trace::WorkerInfo& WorkerOf(size_t row) const {
    return info_.workers[model_.grid.workers[row]];
  }
  size_t columns() const { return model_.grid.columns(); }

  void ListSteps(size_t worker) {
    const trace::WorkerInfo& who = info_.workers[worker];
    if (!who.recorded || !Decode(who.step_summaries, summaries_)) return;
    std::vector<Step>& steps = model_.records->workers[worker].steps;
    steps.reserve(summaries_.steps.size());
    for (const trace::StepSummary& step : summaries_.steps) {
      const int64_t start_ns = std::clamp(trace::SaturatingAdd(step.start_ns, who.clock_zero_ns),
                                          -trace::kMaxTimeNs, trace::kMaxTimeNs / 2);
      steps.push_back({step.number, start_ns, start_ns + step.ns});
      marks_[worker].push_back(
          {(step.flags & trace::StepSummary::kRecorded) != 0, step.collectives > 0});
    }
  }

  void IndexSteps() {
    built_.rows.resize(model_.grid.rows());
    for (size_t row = 0; row < built_.rows.size(); ++row) {
      const std::vector<Step> all = std::exchange(RecordsOf(row).steps, {});
      auto next = all.begin();
      for (const Step& step : model_.grid.steps[row]) {
        while (next->start_ns != step.start_ns || next->end_ns != step.end_ns) ++next;
        built_.rows[row].steps.push_back(next - all.begin());
      }
    }
  }

  StepMarks MarksOf(size_t row, size_t column) const {
    return marks_[model_.grid.workers[row]][built_.rows[row].steps[column]];
  }

  std::vector<size_t> ChooseColumns(JudgedSteps judged) {
    // A rank's hooks may have come on later than its peers', and its waits were work until then.
    size_t first = 0;
    std::vector<size_t> recorded(columns());
    for (size_t row = 0; row < built_.rows.size(); ++row) {
      for (size_t column = 0; column < columns(); ++column) {
        const StepMarks marks = MarksOf(row, column);
        recorded[column] += marks.is_recorded ? 1 : 0;
        if (marks.has_collectives && !std::exchange(built_.rows[row].has_collectives, true)) {
          first = std::max(first, column > 0 ? column + 1 : 0);
        }
      }
    }
    std::vector<size_t> chosen(columns() - std::min(first, columns() - 1));
    std::iota(chosen.begin(), chosen.end(), columns() - chosen.size());
    // A capture slows its ranks and adds phases, so its steps are not mixed with others. The latest
    // stretch that is long enough counts, of those in which all ranks or none were recorded.
    for (size_t end = chosen.size(); end >= kStepsAfterChange;) {
      const size_t ranks = recorded[chosen[end - 1]];
      size_t begin = end;
      while (begin > 0 && recorded[chosen[begin - 1]] == ranks) --begin;
      if (end - begin >= kStepsAfterChange && ranks % built_.rows.size() == 0) {
        chosen.resize(end);
        chosen.erase(chosen.begin(), chosen.begin() + static_cast<ptrdiff_t>(begin));
        break;
      }
      end = begin;
    }
    std::vector<int64_t> steps_ns;
    steps_ns.reserve(chosen.size());
    for (const size_t column : chosen)
      steps_ns.push_back(model_.grid.steps[0][column].duration_ns());
    size_t dropped = judged == JudgedSteps::kAll ? 0 : FindLastChange(steps_ns);
    if (const size_t most = std::max(kMaxCells / built_.rows.size(), kEnoughSteps);
        chosen.size() - dropped > most) {
      dropped = chosen.size() - most;
      built_.is_cut_short = true;
    }
    chosen.erase(chosen.begin(), chosen.begin() + static_cast<ptrdiff_t>(dropped));
    return chosen;
  }

  void KeepColumns(const std::vector<size_t>& chosen) {
    const auto keep = [&chosen](auto& by_column) {
      for (size_t i = 0; i < chosen.size(); ++i) by_column[i] = by_column[chosen[i]];
      by_column.resize(chosen.size());
    };
    for (size_t row = 0; row < built_.rows.size(); ++row) {
      keep(built_.rows[row].steps);
      keep(model_.grid.steps[row]);
    }
  }

  // The spans get their places once the steps have theirs, and until then begin at the column.
  void AddSpans(size_t row, const std::vector<SpanRole>& roles, size_t column,
                const trace::StepSummary& step) {
    Records& records = *model_.records;
    WorkerRecords& worker = RecordsOf(row);
    const auto at = static_cast<int64_t>(column);
    for (size_t i = 0; i < roles.size(); ++i) {
      const auto [ns, running_ns, preempted_ns] = step.parts[i];
      worker.step_running_ns += running_ns;
      if (ns == 0 || (roles[i] != SpanRole::kData && roles[i] != SpanRole::kCheckpoint)) continue;
      const bool has_split = (step.flags & trace::StepSummary::kHasSplit) != 0;
      (roles[i] == SpanRole::kData ? worker.data : worker.checkpoints)
          .push_back({at, at + ns, has_split ? ns - running_ns - preempted_ns : -1, 1,
                      records.Intern(summaries_.parts[i].name)});
      if (roles[i] == SpanRole::kData) built_.rows[row].measured.use.data_ns += ns;
    }
    if (step.collection_ns > 0) {
      worker.collections.push_back({at, at + step.collection_ns, -1, 1, records.Intern("gc")});
    }
  }

  void AddGroupWaits(size_t row, size_t part) {
    const trace::WorkerInfo& who = WorkerOf(row);
    const std::string& name = summaries_.parts[part].name;
    GroupWaits& group = group_waits_[{who.job, name}];
    const auto defined = who.groups.find(name);
    group.members = defined != who.groups.end() ? defined->second.size() : who.world_size;
    group.rows.push_back(row);
    group.least_ns.resize(columns(), trace::kMaxTimeNs);
    for (size_t column = 0; column < columns(); ++column) {
      const trace::StepSummary& step = summaries_.steps[built_.rows[row].steps[column]];
      group.least_ns[column] = std::min(group.least_ns[column], step.parts[part].ns);
    }
  }

  void MeasureRow(size_t index) {
    const trace::WorkerInfo& who = WorkerOf(index);
    Decode(who.step_summaries, summaries_);
    SummaryRow& row = built_.rows[index];
    std::vector<SpanRole> roles;
    for (size_t part = 0; part < summaries_.parts.size(); ++part) {
      const auto [role, added] =
          roles_.try_emplace({summaries_.parts[part].kind, summaries_.parts[part].name});
      if (added) role->second = RoleOf(summaries_.parts[part]);
      roles.push_back(role->second);
      if (summaries_.parts[part].kind == PartKind::kGroupWait) AddGroupWaits(index, part);
    }
    size_t synchronized = 0;
    row.measured.steps.reserve(columns());
    for (size_t column = 0; column < columns(); ++column) {
      const trace::StepSummary& step = summaries_.steps[row.steps[column]];
      const Step& time = model_.grid.steps[index][column];
      const int64_t wait_ns = summaries_.WaitNs(step);
      row.measured.steps.push_back({time.start_ns, time.end_ns, step.ns - wait_ns, wait_ns});
      row.measured.use.compute_ns += step.ns - wait_ns;
      row.measured.use.waiting_ns += wait_ns;
      row.unseen_wait_ns += (step.collective_ns - wait_ns) / std::ssize(row.steps);
      for (size_t part = 0; part < roles.size(); ++part) {
        synchronized +=
            summaries_.parts[part].kind == PartKind::kDeviceWait && step.parts[part].ns > 0 ? 1 : 0;
      }
      AddSpans(index, roles, column, step);
    }
    row.measured.use.compute_ns -= row.measured.use.data_ns;
    row.gpu = summaries_.gpu;
    const auto is_queued = [](const trace::Milestone& each) {
      return trace::CollectiveType::Of(each.name).end == trace::SpanEnd::kQueued;
    };
    WorkerRecords& worker = RecordsOf(index);
    worker.steps_seen = std::ssize(row.steps);
    worker.uses_cuda |= row.gpu.use != trace::GpuState::Use::kNone || synchronized > 0 ||
                        std::ranges::any_of(who.collectives, is_queued);
    Row& lane = model_.rows[index];
    lane.gpu = worker.gpu_detail();
    // A host that does not wait for its GPU in every step may be ahead of it by any amount.
    lane.knows_host = !worker.uses_cuda || 2 * synchronized > columns();
    for (const auto [peer, sends] : summaries_.transfers) {
      const auto [sender, receiver] = sends ? std::pair(who.rank, peer) : std::pair(peer, who.rank);
      lane.transfers.push_back(
          {model_.records->TransferChannel(model_.grid.workers[index], sender, receiver), sends});
    }
  }

  int64_t MeasuredNs(size_t row) const {
    const TimeUse& use = built_.rows[row].measured.use;
    return use.compute_ns + use.data_ns + use.waiting_ns + use.transfer_ns;
  }

  void MeasureMeanStep() {
    std::vector<size_t> rows(built_.rows.size());
    std::iota(rows.begin(), rows.end(), 0);
    const auto middle = rows.begin() + (std::ssize(rows) / 2);
    std::ranges::nth_element(rows, middle, {}, [this](size_t row) { return MeasuredNs(row); });
    model_.typical_row = *middle;
    model_.mean_step_ns = MeasuredNs(*middle) / static_cast<int64_t>(columns());
  }

  // The member that came last waits only for the transfer.
  void CompareTransfers() {
    std::vector<int64_t> longest_ns(built_.rows.size());
    for (auto& [key, group] : std::exchange(group_waits_, {})) {
      if (group.rows.size() < std::max<size_t>(group.members, 2)) continue;
      const int64_t ns = LowerMedian(std::move(group.least_ns));
      for (const size_t row : group.rows) {
        built_.rows[row].transfer_ns += ns;
        if (ns > longest_ns[row]) built_.rows[row].slowest_group = key.second;
        longest_ns[row] = std::max(longest_ns[row], ns);
      }
    }
    for (const Peers& peers : built_.groups) {
      // A slow rank hides its own group's transfers, so the larger of two is the usual one.
      std::vector<int64_t> negated_ns;
      negated_ns.reserve(peers.rows.size());
      for (const size_t row : peers.rows) negated_ns.push_back(-built_.rows[row].transfer_ns);
      const int64_t usual_ns = -LowerMedian(std::move(negated_ns));
      for (const size_t index : peers.rows) {
        SummaryRow& row = built_.rows[index];
        for (StepTimes& step : row.measured.steps) {
          step.transfer_ns = std::min(row.transfer_ns, step.waiting_ns);
          step.waiting_ns -= step.transfer_ns;
          row.measured.use.transfer_ns += step.transfer_ns;
          row.measured.use.waiting_ns -= step.transfer_ns;
        }
        const int64_t excess_ns = row.transfer_ns - usual_ns;
        if (excess_ns >=
            std::max(Scale(usual_ns, kSlowTransfer), Scale(model_.mean_step_ns, kLeastCost))) {
          row.slow_transfer_ns = excess_ns;
        }
      }
    }
  }

  std::vector<std::vector<size_t>> ListTeams() const {
    std::vector<std::vector<size_t>> teams;
    std::map<std::string_view, size_t> by_job;
    for (size_t row = 0; row < built_.rows.size(); ++row) {
      const size_t team = built_.rows[row].has_collectives
                              ? by_job.try_emplace(WorkerOf(row).job, teams.size()).first->second
                              : teams.size();
      if (team == teams.size()) teams.emplace_back();
      teams[team].push_back(row);
    }
    return teams;
  }

  int64_t WorkNs(size_t row, size_t column) const {
    return built_.rows[row].measured.steps[column].own_ns + built_.rows[row].slow_transfer_ns;
  }

  // Each span begins its step, after the others of that step.
  void PlaceSpans(size_t row) {
    WorkerRecords& worker = RecordsOf(row);
    std::vector<int64_t> used_ns(columns());
    for (std::vector<NamedSpan>* spans : {&worker.data, &worker.checkpoints, &worker.collections}) {
      for (NamedSpan& span : *spans) {
        const auto column = static_cast<size_t>(span.start_ns);
        const int64_t ns = std::min(span.end_ns - span.start_ns, WorkNs(row, column));
        // A collection is inside the other parts, and is put at the end of the work.
        const int64_t offset_ns =
            spans == &worker.collections ? WorkNs(row, column) - ns : used_ns[column];
        used_ns[column] += ns;
        span.start_ns = model_.grid.steps[row][column].start_ns + offset_ns;
        span.end_ns = span.start_ns + ns;
      }
    }
  }

  void AddTeam(const std::vector<size_t>& team) {
    std::vector<int64_t> longest_ns(columns());
    std::vector<int64_t> measured_ns;
    for (const size_t row : team) {
      measured_ns.push_back(MeasuredNs(row));
      for (size_t column = 0; column < columns(); ++column) {
        longest_ns[column] = std::max(longest_ns[column], WorkNs(row, column));
      }
    }
    const int64_t all_ns = LowerMedian(std::move(measured_ns));
    const int64_t spare_ns = all_ns - std::accumulate(longest_ns.begin(), longest_ns.end(),
                                                      int64_t{0}, trace::SaturatingAdd);
    built_.replay_error = std::max(built_.replay_error, Ratio(-spare_ns, all_ns));

    // Between the slowest rank's work and the next step, a pipeline fills and a GPU computes.
    const bool only_transfers = std::ranges::all_of(team, [this](size_t row) {
      return model_.rows[row].transfers.empty() && model_.rows[row].gpu == GpuDetail::kUnused;
    });
    Graph& graph = model_.graph;
    Row& first = model_.rows[team.front()];
    std::vector<NodeId> edges = {graph.Add(0)};
    for (const int64_t ns : longest_ns) {
      const int64_t step_ns = ns + (std::max<int64_t>(spare_ns, 0) / std::ssize(longest_ns));
      edges.push_back(
          graph.Add(std::min(graph.time_ns(edges.back()) + step_ns, trace::kMaxTimeNs)));
      (only_transfers ? first.collective_ends : first.unexplained).push_back(edges.back());
    }
    for (const size_t row : team) {
      std::vector<Piece>& pieces = model_.rows[row].of(Side::kHost);
      pieces.reserve(columns());
      for (uint32_t column = 0; column < columns(); ++column) {
        Step& step = model_.grid.steps[row][column];
        step.start_ns = graph.time_ns(edges[column]);
        step.end_ns = graph.time_ns(edges[column + 1]);
        const NodeId done = graph.Add(step.start_ns + WorkNs(row, column));
        graph.Depend(done, edges[column]);
        graph.Depend(edges[column + 1], done);
        pieces.push_back({WorkNs(row, column), done, column, 0});
      }
      model_.rows[row].finish = edges.back();
      PlaceSpans(row);
    }
  }

  const trace::CaptureInfo& info_;
  SummaryModel built_;
  JobModel& model_ = built_.model;
  std::vector<std::vector<StepMarks>> marks_;  // By worker.
  trace::StepSummaries summaries_;             // Of the worker at hand.
  absl::flat_hash_map<std::pair<PartKind, std::string>, SpanRole> roles_;
  std::map<std::pair<std::string_view, std::string>, GroupWaits> group_waits_;  // By job and group.
};

}  // namespace

SummaryModel BuildSummaryModel(const trace::CaptureInfo& info, JudgedSteps judged) {
  return SummaryModelBuilder(info).Build(judged);
}

SpanRole RoleOf(const trace::SummaryPart& part) {
  if (part.kind != PartKind::kPhase && part.kind != PartKind::kBefore) return SpanRole::kNone;
  const SpanRole role = RoleOf(trace::Name{trace::Kind::kPhase, part.name});
  // An evaluation is known by the loading of its batches, and the time between them is its too.
  return part.kind == PartKind::kPhase || role == SpanRole::kEvaluation ? role : SpanRole::kNone;
}

std::string LabelOf(const trace::SummaryPart& part) {
  switch (part.kind) {
    case PartKind::kRest:
      return std::string(trace::kStepName);
    case PartKind::kPhase:
      return part.name;
    case PartKind::kBefore:
      return RoleOf(part) == SpanRole::kEvaluation ? part.name : "before " + part.name;
    case PartKind::kGroupWait:
      return "wait for collectives";
    case PartKind::kOtherWait:
      return "wait for transfers";
    case PartKind::kDeviceWait:
      break;
  }
  return "wait for the GPU";
}

}  // namespace profctl::analysis
