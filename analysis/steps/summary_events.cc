#include "analysis/steps/summary_events.h"

#include <algorithm>

namespace profctl::analysis {

const trace::EventBatch& SummaryEvents::LayOut(size_t row, bool is_modelled) {
  using trace::Kind;
  using PartKind = trace::SummaryPart::Kind;
  enum : uint32_t { kStep, kCollection, kSlowTransfer, kFirstPart };
  const JobModel& model = built_.model;
  const SummaryRow& own = built_.rows[row];
  batch_.worker = model.grid.workers[row];
  Decode(model.info().workers[batch_.worker].step_summaries, summaries_);
  const std::vector<trace::SummaryPart>& parts = summaries_.parts;
  batch_.tracks = {{.id = 1, .tid = 1}};
  batch_.names = {
      {Kind::kStep, trace::kStepName}, {Kind::kSpan, "gc"}, {Kind::kSpan, kSlowTransferName}};
  for (const trace::SummaryPart& part : parts) {
    const auto [label, added] = labels_.try_emplace({part.kind, part.name});
    if (added) label->second = LabelOf(part);
    const Kind wait = part.kind == PartKind::kDeviceWait ? Kind::kWait : Kind::kCollective;
    batch_.names.push_back({part.is_wait() ? wait : Kind::kPhase, label->second});
  }

  batch_.events.clear();
  for (size_t column = 0; column < own.steps.size(); ++column) {
    const trace::StepSummary& summary = summaries_.steps[own.steps[column]];
    const Step& modelled = model.grid.steps[row][column];
    const StepTimes& measured = own.measured.steps[column];
    trace::Event step{.start_ns = is_modelled ? modelled.start_ns : measured.start_ns,
                      .end_ns = is_modelled ? modelled.end_ns : measured.end_ns,
                      .name = kStep,
                      .has_split = (summary.flags & trace::StepSummary::kHasSplit) != 0};
    step.self_ns = step.blocked_ns = step.duration_ns();
    int64_t at_ns = step.start_ns;
    const auto add = [&](uint32_t name, const trace::PartTimes& times) {
      if (times.ns == 0) return;
      batch_.events.push_back({.start_ns = at_ns,
                               .end_ns = at_ns + times.ns,
                               .self_ns = times.ns,
                               .name = name,
                               .depth = 1,
                               .has_split = step.has_split,
                               .parent = kStep,
                               .preempted_ns = times.preempted_ns,
                               .blocked_ns = times.ns - times.running_ns - times.preempted_ns});
      at_ns += times.ns;
      step.self_ns -= times.ns;
    };
    for (uint32_t i = 0; i < parts.size(); ++i) {
      const trace::PartTimes& times = summary.parts[i];
      step.preempted_ns += times.preempted_ns;
      step.blocked_ns -= times.running_ns + times.preempted_ns;
      if (parts[i].kind == PartKind::kRest) {
        at_ns += times.ns;
      } else if (!parts[i].is_wait()) {
        add(kFirstPart + i, times);
      }
    }
    if (is_modelled) {
      add(kSlowTransfer, {own.slow_transfer_ns});
      const int64_t ns = std::min(summary.collection_ns, measured.own_ns);
      at_ns = step.start_ns;
      add(kCollection, {ns, ns});
    }
    for (uint32_t i = 0; !is_modelled && i < parts.size(); ++i) {
      if (parts[i].is_wait()) add(kFirstPart + i, summary.parts[i]);
    }
    batch_.events.push_back(step);
  }
  return batch_;
}

}  // namespace profctl::analysis
