#include "analysis/summary/summary_json.h"

#include "analysis/hang/location.h"
#include "analysis/summary/json_document.h"
#include "analysis/summary/memory_bound.h"

namespace profctl::analysis {
namespace {

// Unless it says otherwise, each Write function adds fields to the object that `json` has open.

void WriteSplit(const std::optional<trace::TimeSplit>& split, JsonWriter& json) {
  const trace::TimeSplit times = split.value_or(trace::TimeSplit());
  json.FieldOrNull("running_ns", split.has_value(), times.running_ns);
  json.FieldOrNull("preempted_ns", split.has_value(), times.preempted_ns);
  json.FieldOrNull("blocked_ns", split.has_value(), times.blocked_ns);
}

void WriteMilestone(const trace::Milestone& milestone, JsonWriter& json) {
  json.Field("number", milestone.number).Field("inside", milestone.inside);
  json.Field("age_ns", milestone.age_ns);
}

void WriteIdentity(const trace::WorkerInfo& worker, JsonWriter& json) {
  json.Field("address", worker.address).Field("host", worker.host).Field("pid", worker.pid);
  json.Field("rank", worker.rank).Field("world_size", worker.world_size);
  json.Field("job", worker.job).Field("role", worker.role);
  json.Field("status", trace::StatusName(worker.status)).Field("message", worker.message);
  if (json.Key("last_step"); worker.step) {
    WriteMilestone(*worker.step, json.BeginObject());
    json.End();
  } else {
    json.Null();
  }
  json.Key("last_collectives").Objects(worker.collectives, [&](const trace::Milestone& last) {
    json.Field("name", last.name).Field("group", last.group).Field("peer", last.peer);
    WriteMilestone(last, json);
  });
}

void WriteOpenSpans(const trace::WorkerInfo& worker, JsonWriter& json) {
  json.Key("open_spans").BeginArray();
  for (const trace::ThreadState& thread : worker.threads) {
    for (const trace::OpenSpan& span : thread.open_spans) {
      const bool is_collective = span.kind == trace::Kind::kCollective;
      json.BeginObject()
          .Field("tid", thread.tid)
          .Field("name", span.name)
          .Field("age_ns", span.age_ns);
      if (is_collective || span.kind == trace::Kind::kStep) json.Field("number", span.number);
      if (is_collective) json.Field("group", span.group).Field("peer", span.peer);
      json.End();
    }
  }
  json.End();
}

void WriteResources(const WorkerSummary& worker, JsonWriter& json) {
  json.Key("process_counters").Objects(worker.process_counters, [&](const auto& entry) {
    const auto& [name, counter] = entry;
    json.Field("name", name).Field("count", counter.count);
    json.Field("first_ns", counter.first_ns).Field("last_ns", counter.last_ns);
    json.Field("first", counter.first).Field("last", counter.last);
    json.Field("min", counter.min).Field("max", counter.max);
  });
  json.Key("allocators").Objects(worker.allocators, [&](const AllocatorRow& row) {
    json.Field("name", row.name).Field("allocations", row.allocations).Field("frees", row.frees);
    json.Field("total_bytes", row.total_bytes).Field("peak_bytes", row.peak_bytes);
    json.Field("live_bytes", row.live_bytes).Field("peak_ns", row.peak_ns);
    json.Key("held_at_peak").Objects(row.holders, [&](const MemoryHolder& holder) {
      json.Field("op", holder.op).Field("bytes", holder.bytes).Field("blocks", holder.blocks);
    });
  });
  json.Key("gpus").Objects(worker.gpus, [&](const GpuRow& gpu) {
    json.Field("device", gpu.device).Field("kernels", gpu.kernels);
    json.Field("kernel_ns", gpu.kernel_ns).Field("busy_ns", gpu.busy_ns);
    json.Field("idle_ns", gpu.idle_ns).Field("communication_ns", gpu.communication_ns);
    json.Field("exposed_communication_ns", gpu.exposed_communication_ns);
    json.Field("copies", gpu.copies).Field("copied_bytes", gpu.copied_bytes);
  });
  json.Key("gpu_readings").Objects(worker.gpu_readings, [&](const auto& entry) {
    const GpuReadings& readings = entry.second;
    json.Field("device", entry.first).Field("throttle_readings", readings.throttle_readings);
    json.Field("throttled", readings.throttled);
    json.Field("throttle_reasons", readings.throttle_reasons);
    json.Key("counters").Objects(readings.counters, [&](const auto& named) {
      const auto& [name, counter] = named;
      json.Field("name", name).Field("count", counter.count).Field("mean", counter.mean);
      json.Field("min", counter.min).Field("max", counter.max);
    });
  });
}

void WriteCpuPerStep(const PerStep& per_step, size_t worker, JsonWriter& json) {
  const std::optional<CpuPerStep> cpu = per_step.cpu.empty() ? std::nullopt : per_step.cpu[worker];
  if (json.Key("cpu_per_step"); cpu) {
    json.BeginObject().Field("running_ns", cpu->running_ns);
    json.Field("preempted_ns", cpu->preempted_ns).End();
  } else {
    json.Null();
  }
}

// Each category has the name of the flag that asks for it.
void WriteCategories(const trace::CaptureInfo& info, JsonWriter& json) {
  constexpr std::pair<uint32_t, std::string_view> kFlags[] = {
      {trace::kStepCategory, "step"},         {trace::kKernelCategory, "kernel"},
      {trace::kExtendedCategory, "extended"}, {trace::kSampleCategory, "sample"},
      {trace::kShapesCategory, "shapes"},     {trace::kMemoryCategory, "memory"},
      {trace::kStackCategory, "stack"},       {trace::kFlopsCategory, "flops"},
      {trace::kModulesCategory, "modules"},   {trace::kGpuCategory, "gpu"}};
  uint32_t recorded = 0;
  for (const trace::WorkerInfo& worker : info.workers) recorded |= worker.categories;
  std::vector<std::string_view> names;
  for (const auto& [category, name] : kFlags) {
    if ((recorded & category) != 0) names.push_back(name);
  }
  json.Field("categories", names);
}

void WriteWorker(const Summary& summary, size_t index, JsonWriter& json) {
  const trace::WorkerInfo& info = summary.info.workers[index];
  const WorkerSummary& worker = summary.workers[index];
  const trace::Durations& steps = worker.steps;
  WriteIdentity(info, json);
  json.Field("spans", worker.spans).Field("instants", worker.instants);
  json.Field("dropped", info.dropped.total()).Field("steps", steps.count());
  json.Field("samples", worker.samples);
  json.Field("start_ns", info.start_ns).Field("end_ns", info.end_ns);
  json.Field("whole_from_ns", info.whole_from_ns).Field("flight_recorder", info.flight_recorder);
  json.FieldOrNull("signal", info.signal != 0, info.signal);
  WriteOpenSpans(info, json);
  json.Key("step_time").BeginObject().Field("total_ns", steps.total_ns());
  json.Field("min_ns", steps.min_ns()).Field("max_ns", steps.max_ns());
  json.Field("p50_ns", steps.PercentileNs(50)).Field("p99_ns", steps.PercentileNs(99));
  WriteSplit(worker.step_split, json);
  json.End().Field("collective_ns", worker.collective_ns);
  json.Key("clock").BeginObject().Field("offset_ns", info.clock.offset_ns);
  json.Field("error_ns", info.clock.error_ns).Field("drift_ppm", info.clock.drift_ppm);
  json.Field("aligned_by", trace::kAlignedByNames[static_cast<size_t>(info.clock.by)]).End();
  json.Key("unavailable").Objects(info.unavailable, [&](const trace::Unavailable& source) {
    json.Field("name", source.name).Field("reason", source.reason);
  });
  json.Key("sources").Objects(info.sources, [&](const trace::SourceInfo& source) {
    json.Field("name", source.name).Field("method", source.method).Field("note", source.note);
  });
  json.FieldOrNull("gpu_model", !info.GpuModel().empty(), info.GpuModel());
  WriteResources(worker, json);
  const std::optional<int64_t> bound = PeakUpperBound(summary, index);
  json.FieldOrNull("peak_upper_bound_bytes", bound.has_value(), bound.value_or(0));
  WriteCpuPerStep(summary.per_step, index, json);
  if (json.Key("time_use"); summary.verdict.workers[index].steps.empty()) {
    json.Null();
  } else {
    const TimeUse& use = summary.verdict.workers[index].use;
    json.BeginObject().Field("compute_ns", use.compute_ns).Field("waiting_ns", use.waiting_ns);
    json.Field("transfer_ns", use.transfer_ns).Field("data_ns", use.data_ns);
    json.Field("idle_ns", use.idle_ns).End();
  }
}

void WriteRowNumbers(const GroupRow& row, JsonWriter& json) {
  const trace::OpRow& times = row.times;
  json.Field("count", times.count).Field("cut", times.cut);
  json.Field("total_ns", times.total_ns).Field("self_ns", times.self_ns);
  json.Field("min_ns", times.min_ns).Field("max_ns", times.max_ns);
  json.Field("p50_ns", times.p50_ns).Field("p99_ns", times.p99_ns).Field("mean_ns", times.mean_ns);
  WriteSplit(times.split, json);
  json.Field("flops", row.flops).Field("flops_per_second", row.flops_per_second);
  json.Field("allocated_bytes", row.allocated_bytes).Field("samples", row.samples);
}

void WriteGroup(const Summary& summary, const GroupRow& row, JsonWriter& json) {
  const std::string& name = row.times.name;
  if (summary.options.group_by == GroupBy::kShape) {
    json.Field("name", name).Field("shapes", row.shapes);
  } else if (summary.options.group_by == GroupBy::kModule) {
    json.Field("name", name).FieldOrNull("module", !name.empty(), name);
  } else {
    const trace::WorkerInfo& worker = summary.info.workers[row.times.top_worker];
    json.Field("name", worker.ShortLabel());
    json.Field("rank", worker.rank).Field("address", worker.address);
  }
  WriteRowNumbers(row, json);
}

void WriteStack(const trace::CaptureInfo& info, const StackGroup& group, JsonWriter& json) {
  std::vector<int32_t> ranks;
  for (const auto& [index, thread] : group.threads) {
    const int32_t rank = info.workers[index].rank;
    if (ranks.empty() || ranks.back() != rank) ranks.push_back(rank);
  }
  json.Field("role", kStackRoleNames[static_cast<size_t>(group.role)]).Field("ranks", ranks);
  json.Key("threads").Objects(group.threads, [&](const auto& member) {
    const auto& [index, thread] = member;
    const trace::ThreadState& state = info.workers[index].threads[thread];
    json.Field("worker_index", index).Field("tid", state.tid).Field("name", state.name);
  });
  const trace::ThreadState& first = group.first(info);
  json.Field("state", trace::kRunStateNames[static_cast<size_t>(first.state)]);
  json.FieldOrNull("system_call", !first.system_call.empty(), first.system_call);
  json.Field("holds_gil", first.holds_gil).Field("native", SplitFrames(first.native_stack));
  json.Field("python", SplitFrames(first.python_stack));
}

void WritePlace(const Place& place, JsonWriter& json) {
  json.FieldOrNull("function", !place.empty(), place.function);
  json.FieldOrNull("source", !place.source().empty(), place.source());
}

void WriteAccount(const StepAccount& account, JsonWriter& json) {
  if (json.Key("breakdown"); account.breakdown) {
    json.BeginObject();
    for (size_t part = 0; part < kStepParts.size(); ++part) {
      json.Field(kStepParts[part].key, account.breakdown->ns[part]);
    }
    json.End();
  } else {
    json.Null();
  }
  json.Key("advice").Objects(account.advice, [&](const Advice& advice) {
    json.Field("kind", advice.kind).Field("saving_ns_per_step", advice.saving_ns_per_step);
    json.Field("where", advice.where);
    WritePlace(advice.place, json);
    json.Field("message", advice.message);
  });
  json.Field("observer_effect", account.observer_effect);
}

void WriteRates(const Summary& summary, JsonWriter& json) {
  json.Key("rates").Objects(summary.rates, [&](const RateRow& row) {
    const bool has_peak = row.peak.flops > 0;
    json.Field("op", row.op).Field("shapes", row.shapes);
    json.FieldOrNull("type", !row.type.empty(), row.type).Field("on_gpu", row.on_gpu);
    json.Field("count", row.count).Field("total_ns", row.ns);
    json.Field("flops_per_second", row.PerSecond(row.flops));
    json.FieldOrNull("bytes_per_second", row.bytes > 0, row.PerSecond(row.bytes));
    json.FieldOrNull("peak_flops_per_second", has_peak, row.peak.flops);
    json.FieldOrNull("peak_bytes_per_second", has_peak, row.peak.bytes);
    json.Field("share_of_limit", row.ShareOfLimit());
    json.FieldOrNull("bound", has_peak, row.is_memory_bound() ? "memory" : "compute");
  });
  json.Key("collectives").Objects(summary.bandwidths, [&](const BandwidthRow& row) {
    json.Field("name", row.name).Field("members", row.members).Field("count", row.count);
    json.Field("mean_bytes", row.bytes / static_cast<double>(row.count));
    json.Field("transfer_ns", row.ns).Field("bus_bytes_per_second", row.bus_bytes_per_second());
  });
}

void WritePerStep(const Summary& summary, JsonWriter& json) {
  const PerStep& per_step = summary.per_step;
  json.Field("batch_steps", per_step.batch_steps).Field("batch_step_ns", per_step.batch_step_ns);
  json.Field("batch_between_ns", per_step.batch_between_ns);
  json.Key("slowest");
  per_step.slowest ? json.Value(summary.info.workers[*per_step.slowest].ShortLabel()) : json.Null();
  json.Key("ops").Objects(per_step.ops, [&](const OpPerStep& op) {
    json.Field("name", op.name).Field("collective", op.collective);
    json.Field("self_ns", op.self_ns).Field("slowest_self_ns", op.slowest_self_ns);
    json.Field("max_total_ns", op.max_total_ns).Field("batch_self_ns", op.batch_self_ns);
  });
}

}  // namespace

void WriteFinding(const Summary& summary, const Finding& finding, JsonWriter& json) {
  std::vector<int32_t> ranks;
  std::vector<std::string_view> addresses;
  for (const size_t worker : finding.workers) {
    ranks.push_back(summary.info.workers[worker].rank);
    addresses.push_back(summary.info.workers[worker].address);
  }
  json.Field("kind", kFindingKindNames[static_cast<size_t>(finding.kind)]);
  json.Field("ranks", finding.hang ? finding.hang->ranks : ranks).Field("addresses", addresses);
  json.Field("where", finding.where)
      .Field("cause", kCauseNames[static_cast<size_t>(finding.cause)]);
  WritePlace(finding.place, json);
  json.Field("cost_ns_per_step", finding.cost_ns_per_step).Field("steps", finding.steps);
  json.Field("there_ns", finding.there_ns).Field("elsewhere_ns", finding.elsewhere_ns);
  if (finding.hang) {
    json.Key("worst_step").Null().Key("hang").BeginObject();
    json.Field("kind", kHangKindNames[static_cast<size_t>(finding.hang->kind)]);
    json.Field("waiting_ranks", finding.hang->waiting_ranks);
    json.Field("duration_ns", finding.hang->duration_ns).End();
  } else {
    json.Field("worst_step", summary.verdict.step_numbers[finding.worst_step]).Key("hang").Null();
  }
  json.FieldOrNull("host", !finding.host.empty(), finding.host);
  json.FieldOrNull("role", !finding.role.empty(), finding.role);
  if (json.Key("since"); finding.onset) {
    json.BeginObject().Field("step", finding.onset->step);
    json.Field("unix_ns", trace::SaturatingAdd(summary.info.start_wall_ns, finding.onset->ns));
    json.Field("exact", finding.onset->is_exact)
        .Field("or_earlier", finding.onset->is_oldest)
        .End();
  } else {
    json.Null();
  }
  json.Field("message", finding.sentence);
}

void WriteFindings(const Summary& summary, JsonWriter& json) {
  json.Key("findings").Objects(summary.verdict.findings, [&](const Finding& finding) {
    WriteFinding(summary, finding, json);
  });
}

std::string SummaryJson(const Summary& summary, const std::string& path) {
  const trace::CaptureInfo& info = summary.info;
  JsonWriter json = BeginDocument();
  json.Field("complete", summary.losses.empty()).FieldOrNull("file", !path.empty(), path);
  json.Field("start_unix_ns", info.start_wall_ns).Field("duration_ns", info.duration_ns);
  json.Field("interrupted", info.interrupted).Field("snapshot", info.snapshot);
  json.Field("only_summaries", info.only_summaries);
  json.FieldOrNull("detail_file", !summary.detail_path.empty(), summary.detail_path);
  json.Field("losses", summary.losses).Field("absent_ranks", trace::ListAbsentRanks(info.workers));
  WriteCategories(info, json);
  json.Key("workers").BeginArray();
  for (size_t i = 0; i < summary.workers.size(); ++i) {
    WriteWorker(summary, i, json.BeginObject());
    json.End();
  }
  json.End().Key("ops").Objects(summary.ops, [&](const GroupRow& op) {
    WriteRowNumbers(op, json.Field("name", op.times.name).Field("on_gpu", op.times.on_gpu));
  });
  json.Field("sort", kSortByNames[static_cast<size_t>(summary.options.sort)]);
  json.Field("group_by", kGroupByNames[static_cast<size_t>(summary.options.group_by)]);
  json.Key("groups").Objects(summary.groups,
                             [&](const GroupRow& row) { WriteGroup(summary, row, json); });
  json.Key("functions").Objects(summary.functions, [&](const FunctionRow& row) {
    json.Field("name", row.name).Field("self_samples", row.self_samples);
    json.Field("total_samples", row.total_samples).Field("self_ns", row.self_ns);
    json.Field("total_ns", row.total_ns).Field("span", row.span);
    json.Key("workers").Objects(row.total_ns_by_worker, [&](const auto& each) {
      json.Field("worker", each.first).Field("total_ns", each.second);
    });
  });
  json.Key("kernels").Objects(summary.kernels, [&](const KernelRow& row) {
    json.Field("name", row.name).Field("count", row.count).Field("total_ns", row.total_ns);
    json.Field("communication", row.communication).Field("launched_by", row.launched_by);
  });
  WriteRates(summary, json);
  json.Key("stacks").Objects(summary.stacks,
                             [&](const StackGroup& group) { WriteStack(info, group, json); });
  WriteFindings(summary, json);
  const Verdict& verdict = summary.verdict;
  WriteAccount(verdict.account, json);
  if (summary.options.skip_steps > 0) json.Field("skipped_steps", summary.options.skip_steps);
  json.Key("verdict").BeginObject();
  json.Field("status", kVerdictStatusNames[static_cast<size_t>(verdict.status)]);
  json.Field("steps", verdict.step_numbers.size()).Field("mean_step_ns", verdict.mean_step_ns);
  json.Field("noise_cost_ns", verdict.noise_cost_ns).Field("replay_error", verdict.replay_error);
  json.FieldOrNull("trend", !verdict.trend.empty(), verdict.trend);
  json.Field("cut_step_ns", verdict.cut_step_ns).Field("caveats", verdict.caveats).End();
  WritePerStep(summary, json.Key("per_step").BeginObject());
  return EndDocument(json.End());
}

std::string StatusJson(std::span<const trace::WorkerInfo> workers,
                       const std::vector<std::string>& losses) {
  JsonWriter json = BeginDocument();
  json.Field("complete", losses.empty()).Field("losses", losses).Key("workers");
  json.Objects(workers, [&](const trace::WorkerInfo& worker) {
    WriteIdentity(worker, json);
    json.Field("reload_error", worker.reload_error);
  });
  return EndDocument(json);
}

}  // namespace profctl::analysis
