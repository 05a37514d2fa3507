#include "analysis/summary/summary_json.h"

#include <nlohmann/json.hpp>

#include "analysis/hang/whereabouts.h"
#include "base/text.h"

namespace profctl::analysis {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kSchema = 1;

Json Texts(const std::vector<std::string>& texts) {
  Json array = Json::array();
  for (const std::string& text : texts) array.push_back(ToValidUtf8(text));
  return array;
}

template <typename Number>
Json OrNull(const std::optional<Number>& number) {
  return number ? Json(*number) : Json();
}

Json TextOrNull(const std::optional<std::string>& text) {
  return text ? Json(ToValidUtf8(*text)) : Json();
}

Json SplitJson(const std::optional<trace::TimeSplit>& split) {
  return {{"running_ns", split ? Json(split->running_ns) : Json()},
          {"preempted_ns", split ? Json(split->preempted_ns) : Json()},
          {"blocked_ns", split ? Json(split->blocked_ns) : Json()}};
}

Json MilestoneJson(const trace::Milestone& milestone) {
  return {{"number", milestone.number}, {"inside", milestone.inside}, {"age_ns", milestone.age_ns}};
}

Json IdentityJson(const trace::WorkerInfo& worker) {
  Json collectives = Json::array();
  for (const trace::Milestone& milestone : worker.collectives) {
    Json collective = {{"name", ToValidUtf8(milestone.name)},
                       {"group", ToValidUtf8(milestone.group)},
                       {"peer", milestone.peer}};
    collective.update(MilestoneJson(milestone));
    collectives.push_back(std::move(collective));
  }
  return {{"address", ToValidUtf8(worker.address)},
          {"host", ToValidUtf8(worker.host)},
          {"pid", worker.pid},
          {"rank", worker.rank},
          {"world_size", worker.world_size},
          {"job", ToValidUtf8(worker.job)},
          {"role", ToValidUtf8(worker.role)},
          {"status", trace::StatusName(worker.status)},
          {"message", ToValidUtf8(worker.message)},
          {"last_step", worker.step ? MilestoneJson(*worker.step) : Json()},
          {"last_collectives", std::move(collectives)}};
}

Json SourcesJson(const trace::WorkerInfo& worker) {
  Json sources = Json::array();
  for (const trace::SourceInfo& source : worker.sources) {
    sources.push_back({{"name", ToValidUtf8(source.name)},
                       {"method", ToValidUtf8(source.method)},
                       {"note", ToValidUtf8(source.note)}});
  }
  return sources;
}

Json UnavailableJson(const trace::WorkerInfo& worker) {
  Json list = Json::array();
  for (const auto& [name, reason] : worker.unavailable) {
    list.push_back({{"name", ToValidUtf8(name)}, {"reason", ToValidUtf8(reason)}});
  }
  return list;
}

Json CountersJson(const WorkerSummary& worker) {
  Json counters = Json::array();
  for (const auto& [name, counter] : worker.process_counters) {
    counters.push_back({{"name", ToValidUtf8(name)},
                        {"count", counter.count},
                        {"first_ns", counter.first_ns},
                        {"last_ns", counter.last_ns},
                        {"first", counter.first},
                        {"last", counter.last},
                        {"min", counter.min},
                        {"max", counter.max}});
  }
  return counters;
}

Json AllocatorsJson(const WorkerSummary& worker) {
  Json allocators = Json::array();
  for (const AllocatorRow& allocator : worker.allocators) {
    Json holders = Json::array();
    for (const MemoryHolder& holder : allocator.holders) {
      holders.push_back(
          {{"op", TextOrNull(holder.op)}, {"bytes", holder.bytes}, {"blocks", holder.blocks}});
    }
    allocators.push_back({{"name", ToValidUtf8(allocator.name)},
                          {"allocations", allocator.allocations},
                          {"frees", allocator.frees},
                          {"total_bytes", allocator.total_bytes},
                          {"peak_bytes", allocator.peak_bytes},
                          {"live_bytes", allocator.live_bytes},
                          {"peak_ns", OrNull(allocator.peak_ns)},
                          {"held_at_peak", std::move(holders)}});
  }
  return allocators;
}

Json GpusJson(const WorkerSummary& worker) {
  Json gpus = Json::array();
  for (const GpuRow& gpu : worker.gpus) {
    gpus.push_back({{"device", gpu.device},
                    {"kernels", gpu.kernels},
                    {"kernel_ns", gpu.kernel_ns},
                    {"busy_ns", gpu.busy_ns},
                    {"idle_ns", gpu.idle_ns},
                    {"communication_ns", gpu.communication_ns},
                    {"exposed_communication_ns", gpu.exposed_communication_ns},
                    {"copies", gpu.copies},
                    {"copied_bytes", gpu.copied_bytes}});
  }
  return gpus;
}

Json KernelsJson(const Summary& summary) {
  Json kernels = Json::array();
  for (const KernelRow& kernel : summary.kernels) {
    kernels.push_back({{"name", ToValidUtf8(kernel.name)},
                       {"count", kernel.count},
                       {"total_ns", kernel.total_ns},
                       {"communication", kernel.communication},
                       {"launched_by", TextOrNull(kernel.launched_by)}});
  }
  return kernels;
}

Json OpenSpansJson(const trace::WorkerInfo& worker) {
  Json spans = Json::array();
  for (const trace::ThreadState& thread : worker.threads) {
    for (const trace::OpenSpan& span : thread.open_spans) {
      Json& json = spans.emplace_back(
          Json{{"tid", thread.tid}, {"name", ToValidUtf8(span.name)}, {"age_ns", span.age_ns}});
      if (span.kind == trace::Kind::kStep || span.kind == trace::Kind::kCollective)
        json["number"] = span.number;
      if (span.kind == trace::Kind::kCollective)
        json.update({{"group", ToValidUtf8(span.group)}, {"peer", span.peer}});
    }
  }
  return spans;
}

Json FramesJson(std::string_view stack) {
  Json frames = Json::array();
  for (const std::string_view frame : SplitFrames(stack)) frames.push_back(ToValidUtf8(frame));
  return frames;
}

Json StackJson(const trace::CaptureInfo& info, const StackGroup& group) {
  Json ranks = Json::array();
  Json threads = Json::array();
  for (const auto& [index, thread] : group.threads) {
    const trace::WorkerInfo& worker = info.workers[index];
    if (ranks.empty() || ranks.back() != worker.rank) ranks.push_back(worker.rank);
    threads.push_back({{"worker_index", index},
                       {"tid", worker.threads[thread].tid},
                       {"name", ToValidUtf8(worker.threads[thread].name)}});
  }
  const trace::ThreadState& first = group.first(info);
  return {
      {"role", kStackRoleNames[static_cast<size_t>(group.role)]},
      {"ranks", std::move(ranks)},
      {"threads", std::move(threads)},
      {"state", trace::kRunStateNames[static_cast<size_t>(first.state)]},
      {"system_call", first.system_call.empty() ? Json() : Json(ToValidUtf8(first.system_call))},
      {"holds_gil", first.holds_gil},
      {"native", FramesJson(first.native_stack)},
      {"python", FramesJson(first.python_stack)}};
}

Json WorkerJson(const trace::WorkerInfo& info, const WorkerSummary& worker) {
  Json json = IdentityJson(info);
  json.update({{"spans", worker.spans},
               {"instants", worker.instants},
               {"dropped", info.dropped.total()},
               {"steps", worker.steps.count()},
               {"samples", worker.samples},
               {"start_ns", info.start_ns},
               {"end_ns", info.end_ns},
               {"whole_from_ns", info.whole_from_ns},
               {"flight_recorder", info.flight_recorder},
               {"signal", info.signal != 0 ? Json(info.signal) : Json()},
               {"open_spans", OpenSpansJson(info)},
               {"step_time",
                {{"total_ns", worker.steps.total_ns()},
                 {"min_ns", worker.steps.min_ns()},
                 {"max_ns", worker.steps.max_ns()},
                 {"p50_ns", worker.steps.PercentileNs(50)},
                 {"p99_ns", worker.steps.PercentileNs(99)}}},
               {"collective_ns", worker.collective_ns},
               {"clock",
                {{"offset_ns", info.clock.offset_ns},
                 {"error_ns", info.clock.error_ns},
                 {"drift_ppm", info.clock.drift_ppm},
                 {"aligned_by", trace::kAlignedByNames[static_cast<size_t>(info.clock.by)]}}},
               {"unavailable", UnavailableJson(info)},
               {"sources", SourcesJson(info)},
               {"process_counters", CountersJson(worker)},
               {"allocators", AllocatorsJson(worker)},
               {"gpus", GpusJson(worker)}});
  json["step_time"].update(SplitJson(worker.step_split));
  return json;
}

// Adds the numbers to the fields that say which row it is.
Json RowJson(Json json, const GroupRow& row) {
  const trace::OpRow& times = row.times;
  json.update({{"count", times.count},
               {"cut", times.cut},
               {"total_ns", times.total_ns},
               {"self_ns", times.self_ns},
               {"min_ns", times.min_ns},
               {"max_ns", times.max_ns},
               {"p50_ns", times.p50_ns},
               {"p99_ns", times.p99_ns},
               {"mean_ns", times.mean_ns}});
  json.update(SplitJson(times.split));
  json.update({{"flops", OrNull(row.flops)},
               {"flops_per_second", OrNull(row.flops_per_second)},
               {"allocated_bytes", row.allocated_bytes},
               {"samples", row.samples}});
  return json;
}

Json GroupJson(const Summary& summary, const GroupRow& row) {
  const std::string name = ToValidUtf8(row.times.name);
  if (summary.options.group_by == GroupBy::kShape) {
    return RowJson({{"name", name}, {"shapes", Texts(row.shapes)}}, row);
  }
  if (summary.options.group_by == GroupBy::kModule) {
    return RowJson({{"name", name}, {"module", name.empty() ? Json() : Json(name)}}, row);
  }
  const trace::WorkerInfo& worker = summary.info.workers[row.times.top_worker];
  return RowJson({{"name", ToValidUtf8(worker.ShortLabel())},
                  {"rank", worker.rank},
                  {"address", ToValidUtf8(worker.address)}},
                 row);
}

Json FunctionJson(const FunctionRow& function) {
  return {{"name", ToValidUtf8(function.name)},      {"self_samples", function.self_samples},
          {"total_samples", function.total_samples}, {"self_ns", function.self_ns},
          {"total_ns", function.total_ns},           {"span", TextOrNull(function.span)}};
}

Json HangJson(const Hang& hang) {
  return {{"kind", kHangKindNames[static_cast<size_t>(hang.kind)]},
          {"waiting_ranks", hang.waiting_ranks},
          {"duration_ns", hang.duration_ns}};
}

Json FindingJson(const Summary& summary, const Finding& finding) {
  Json ranks = Json::array();
  Json addresses = Json::array();
  for (const size_t worker : finding.workers) {
    ranks.push_back(summary.info.workers[worker].rank);
    addresses.push_back(ToValidUtf8(summary.info.workers[worker].address));
  }
  return {{"kind", kFindingKindNames[static_cast<size_t>(finding.kind)]},
          {"ranks", finding.hang ? Json(finding.hang->ranks) : std::move(ranks)},
          {"addresses", std::move(addresses)},
          {"where", ToValidUtf8(finding.where)},
          {"cause", kCauseNames[static_cast<size_t>(finding.cause)]},
          {"function", finding.function.empty() ? Json() : Json(ToValidUtf8(finding.function))},
          {"cost_ns_per_step", finding.cost_ns_per_step},
          {"steps", finding.steps},
          {"there_ns", finding.there_ns},
          {"elsewhere_ns", finding.elsewhere_ns},
          {"worst_step",
           finding.hang ? Json() : Json(summary.verdict.step_numbers[finding.worst_step])},
          {"hang", finding.hang ? HangJson(*finding.hang) : Json()},
          {"message", ToValidUtf8(finding.sentence)}};
}

Json TimeUseJson(const WorkerSteps& worker) {
  if (worker.steps.empty()) return nullptr;
  const TimeUse& use = worker.use;
  return {{"compute_ns", use.compute_ns},
          {"waiting_ns", use.waiting_ns},
          {"transfer_ns", use.transfer_ns},
          {"data_ns", use.data_ns},
          {"idle_ns", use.idle_ns}};
}

Json PerStepJson(const Summary& summary) {
  const PerStep& per_step = summary.per_step;
  Json ops = Json::array();
  for (const OpPerStep& op : per_step.ops) {
    ops.push_back({{"name", ToValidUtf8(op.name)},
                   {"collective", op.collective},
                   {"self_ns", op.self_ns},
                   {"slowest_self_ns", op.slowest_self_ns},
                   {"max_total_ns", op.max_total_ns},
                   {"batch_self_ns", op.batch_self_ns}});
  }
  Json slowest;
  if (per_step.slowest) slowest = ToValidUtf8(summary.info.workers[*per_step.slowest].ShortLabel());
  return {{"batch_steps", per_step.batch_steps},
          {"batch_step_ns", per_step.batch_step_ns},
          {"batch_between_ns", per_step.batch_between_ns},
          {"slowest", std::move(slowest)},
          {"ops", std::move(ops)}};
}

// ASCII only, so that no name can act on a terminal.
std::string Dump(const Json& document) {
  return document.dump(2, ' ', /*ensure_ascii=*/true) + "\n";
}

}  // namespace

std::string SummaryJson(const Summary& summary, const std::string& path) {
  Json workers = Json::array();
  for (size_t i = 0; i < summary.workers.size(); ++i) {
    workers.push_back(WorkerJson(summary.info.workers[i], summary.workers[i]));
    workers.back()["time_use"] = TimeUseJson(summary.verdict.workers[i]);
  }
  const Verdict& verdict = summary.verdict;
  Json findings = Json::array();
  for (const Finding& finding : verdict.findings) findings.push_back(FindingJson(summary, finding));
  Json ops = Json::array();
  for (const GroupRow& op : summary.ops) {
    ops.push_back(RowJson({{"name", ToValidUtf8(op.times.name)}, {"on_gpu", op.times.on_gpu}}, op));
  }
  Json groups = Json::array();
  for (const GroupRow& group : summary.groups) groups.push_back(GroupJson(summary, group));
  Json functions = Json::array();
  for (const FunctionRow& function : summary.functions) functions.push_back(FunctionJson(function));
  Json stacks = Json::array();
  for (const StackGroup& group : summary.stacks) stacks.push_back(StackJson(summary.info, group));
  return Dump({{"schema", kSchema},
               {"complete", summary.losses.empty()},
               {"file", path.empty() ? Json() : Json(ToValidUtf8(path))},
               {"start_unix_ns", summary.info.start_wall_ns},
               {"duration_ns", summary.info.duration_ns},
               {"interrupted", summary.info.interrupted},
               {"snapshot", summary.info.snapshot},
               {"losses", Texts(summary.losses)},
               {"absent_ranks", trace::ListAbsentRanks(summary.info.workers)},
               {"workers", std::move(workers)},
               {"ops", std::move(ops)},
               {"sort", kSortByNames[static_cast<size_t>(summary.options.sort)]},
               {"group_by", kGroupByNames[static_cast<size_t>(summary.options.group_by)]},
               {"groups", std::move(groups)},
               {"functions", std::move(functions)},
               {"kernels", KernelsJson(summary)},
               {"stacks", std::move(stacks)},
               {"findings", std::move(findings)},
               {"verdict",
                {{"status", kVerdictStatusNames[static_cast<size_t>(verdict.status)]},
                 {"steps", verdict.step_numbers.size()},
                 {"mean_step_ns", verdict.mean_step_ns},
                 {"cut_step_ns", verdict.cut_step_ns},
                 {"caveats", Texts(verdict.caveats)}}},
               {"per_step", PerStepJson(summary)}});
}

std::string StatusJson(std::span<const trace::WorkerInfo> workers,
                       const std::vector<std::string>& losses) {
  Json list = Json::array();
  for (const trace::WorkerInfo& worker : workers) list.push_back(IdentityJson(worker));
  return Dump({{"schema", kSchema},
               {"complete", losses.empty()},
               {"losses", Texts(losses)},
               {"workers", std::move(list)}});
}

}  // namespace profctl::analysis
