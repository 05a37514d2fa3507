#include "analysis/summary/worker_tables.h"

#include <algorithm>

#include "analysis/summary/cells.h"

namespace profctl::analysis {
namespace {

// Any value is safe to pass, and two results can be added without overflow.
int64_t ToCount(double value) { return static_cast<int64_t>(std::clamp(value, 0.0, 1e18)); }

std::string ClockError(const trace::ClockAlignment& clock) {
  return clock.by == trace::AlignedBy::kWallClock ? "unknown" : FormatDuration(clock.error_ns);
}

}  // namespace

std::string SnapshotTable(const trace::CaptureInfo& info, std::span<const size_t> listed) {
  if (!info.snapshot) return "";
  Table table({{"rank"},
               {"worker", kLeft},
               {"status", kLeft},
               Optional("looks back"),
               Optional("in part"),
               Optional("position", kLeft)});
  for (const size_t i : listed) {
    const trace::WorkerInfo& worker = info.workers[i];
    const bool has_past = worker.recorded && worker.flight_recorder;
    table.AddRow({NumberOrDash(worker.rank, 0), worker.address,
                  std::string(trace::StatusName(worker.status)),
                  has_past ? FormatDuration(worker.end_ns - worker.whole_from_ns) : "",
                  has_past && worker.start_ns < worker.whole_from_ns
                      ? FormatDuration(worker.end_ns - worker.start_ns)
                      : "",
                  worker.Position()});
  }
  return table.ToString();
}

std::string WorkerTable(const Summary& summary, std::span<const size_t> listed) {
  if (summary.info.snapshot &&
      std::ranges::none_of(summary.info.workers, &trace::WorkerInfo::flight_recorder))
    return "";
  const bool has_no_events = summary.info.only_summaries;
  const auto of_events = [has_no_events](const std::string& cell) {
    return has_no_events ? "" : cell;
  };
  Table table({{"rank"},
               {"worker", kLeft},
               {"status", kLeft},
               {.title = "spans", .optional = has_no_events},
               {.title = "dropped", .optional = has_no_events},
               {"steps"},
               {"step p50"},
               {"step p99"},
               {"in collectives"},
               {.title = "clock error", .optional = has_no_events}});
  for (const size_t i : listed) {
    const trace::WorkerInfo& info = summary.info.workers[i];
    const WorkerSummary& worker = summary.workers[i];
    const auto step_time = [&worker](int percent) {
      return worker.steps.count() > 0 ? FormatDuration(worker.steps.PercentileNs(percent)) : "-";
    };
    std::vector<std::string> cells = {NumberOrDash(info.rank, 0), info.address,
                                      std::string(trace::StatusName(info.status))};
    if (info.recorded) {
      cells.insert(
          cells.end(),
          {of_events(FormatCount(worker.spans)), of_events(FormatCount(info.dropped.total())),
           FormatCount(worker.steps.count()), step_time(50), step_time(99),
           worker.collective_ns > 0
               ? Percent(worker.collective_ns,
                         has_no_events ? worker.steps.total_ns() : info.end_ns - info.start_ns)
               : "-",
           of_events(ClockError(info.clock))});
    }
    table.AddRow(cells);
  }
  return table.ToString();
}

std::string CpuTable(const Summary& summary, std::span<const size_t> listed) {
  Table table({{"worker", kLeft},
               Optional("steps running"),
               Optional("preempted"),
               Optional("blocked"),
               Optional("samples")});
  bool any = false;
  for (const size_t i : listed) {
    const WorkerSummary& worker = summary.workers[i];
    if (!worker.step_split && worker.samples == 0) continue;
    any = true;
    const auto [running, preempted, blocked] = SplitPercents(worker.step_split);
    table.AddRow({summary.info.workers[i].ShortLabel(), running, preempted, blocked,
                  CountOrBlank(worker.samples)});
  }
  return any ? table.ToString() : "";
}

std::string GpuTable(const Summary& summary, std::span<const size_t> listed) {
  Table table({{"worker", kLeft},
               {"GPU"},
               {"busy"},
               {"idle"},
               Optional("communication"),
               Optional("exposed"),
               {"kernels"},
               {"their total"},
               Optional("copies"),
               Optional("copied")});
  bool any = false;
  for (const size_t i : listed) {
    for (const GpuRow& gpu : summary.workers[i].gpus) {
      any = true;
      const auto share = [&gpu](int64_t ns) {
        return absl::StrCat(FormatDuration(ns), " (", Percent(ns, gpu.busy_ns + gpu.idle_ns), ")");
      };
      const bool communicates = gpu.communication_ns > 0;
      table.AddRow(
          {summary.info.workers[i].ShortLabel(), absl::StrCat(gpu.device), share(gpu.busy_ns),
           share(gpu.idle_ns), communicates ? share(gpu.communication_ns) : "",
           communicates ? share(gpu.exposed_communication_ns) : "", FormatCount(gpu.kernels),
           FormatDuration(gpu.kernel_ns), CountOrBlank(gpu.copies),
           gpu.copied_bytes > 0 ? SignedBytes(gpu.copied_bytes) : ""});
    }
  }
  return any ? table.ToString() : "";
}

std::string GpuReadingsTable(const Summary& summary, std::span<const size_t> listed) {
  Table table({{"worker", kLeft},
               {"GPU"},
               Optional("use"),
               Optional("SM clock"),
               Optional("lowest"),
               Optional("power"),
               Optional("hottest"),
               Optional("most memory"),
               Optional("throttled", kLeft)});
  bool any = false;
  for (const size_t i : listed) {
    for (const auto& [device, readings] : summary.workers[i].gpu_readings) {
      any = true;
      const auto& counters = readings.counters;
      const auto cell = [&](std::string_view name, double GpuCounterSummary::* which,
                            std::string_view unit) {
        const auto found = counters.find(name);
        return found != counters.end() ? absl::StrFormat("%.0f%s", found->second.*which, unit) : "";
      };
      const auto memory = counters.find("memory_used_bytes");
      const std::string throttled =
          absl::StrCat(Percent(static_cast<int64_t>(readings.throttled),
                               static_cast<int64_t>(readings.throttle_readings)),
                       " (", DescribeThrottling(readings.throttle_reasons), ")");
      table.AddRow({summary.info.workers[i].ShortLabel(), absl::StrCat(device),
                    cell("utilization_percent", &GpuCounterSummary::mean, "%"),
                    cell("sm_clock_mhz", &GpuCounterSummary::mean, " MHz"),
                    cell("sm_clock_mhz", &GpuCounterSummary::min, " MHz"),
                    cell("power_w", &GpuCounterSummary::mean, " W"),
                    cell("temperature_c", &GpuCounterSummary::max, " C"),
                    memory != counters.end() ? SignedBytes(ToCount(memory->second.max)) : "",
                    readings.throttled > 0 ? throttled : ""});
    }
  }
  return any ? table.ToString() : "";
}

std::string CounterTable(const Summary& summary, std::span<const size_t> listed) {
  Table table({{"process", kLeft},
               Optional("CPU"),
               Optional("most resident"),
               Optional("faults"),
               Optional("major"),
               Optional("disk read"),
               Optional("written"),
               Optional("net in"),
               Optional("net out"),
               Optional("throttled")});
  bool any = false;
  for (const size_t i : listed) {
    const auto& counters = summary.workers[i].process_counters;
    if (counters.empty()) continue;
    any = true;
    const auto find = [&](std::string_view name) {
      const auto found = counters.find(name);
      return found == counters.end() ? CounterSummary() : found->second;
    };
    const auto rise = [&](std::string_view name) {
      return ToCount(find(name).last - find(name).first);
    };
    const auto bytes = [](int64_t count) { return count > 0 ? SignedBytes(count) : ""; };
    const int64_t cpu_window_ns = find("cpu_ns").last_ns - find("cpu_ns").first_ns;
    table.AddRow({summary.info.workers[i].ShortLabel(),
                  cpu_window_ns > 0 ? Percent(rise("cpu_ns"), cpu_window_ns) : "",
                  bytes(ToCount(find("resident_bytes").max)),
                  CountOrBlank(rise("minor_faults") + rise("major_faults")),
                  CountOrBlank(rise("major_faults")), bytes(rise("disk_read_bytes")),
                  bytes(rise("disk_written_bytes")), bytes(rise("network_received_bytes")),
                  bytes(rise("network_sent_bytes")),
                  rise("throttled_ns") > 0 ? FormatDuration(rise("throttled_ns")) : ""});
  }
  return any ? table.ToString() : "";
}

}  // namespace profctl::analysis
