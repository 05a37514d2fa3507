#include "agent/running_sources.h"

#include <algorithm>

#include "agent/bridge/framework.h"

namespace profctl::agent {

void RunningSources::Start(const ConsumerOptions& options) {
  // Not a round number, so that it does not fall into step with the job.
  constexpr uint32_t kDefaultSampleHz = 99;
  // Two of the sources have buffers worth counting.
  const SourceOptions given{options.sample_hz != 0 ? options.sample_hz : kDefaultSampleHz,
                            memory_bytes_ / 2};
  for (const SourceEntry& entry : SourceTable()) {
    if ((entry.category & options.categories) != 0 &&
        std::ranges::count(running_, &entry, &Running::entry) == 0) {
      running_.push_back({&entry, entry.start(given)});
    }
  }
  AskFrameworkFor(categories_ |= options.categories);
}

void RunningSources::KeepOnly(uint32_t categories) {
  std::erase_if(running_, [categories](const Running& each) {
    return (each.entry->category & categories) == 0;
  });
  AskFrameworkFor(categories_ &= categories);
}

void RunningSources::Collect(const SourcePass& pass, SourceSink& sink) {
  for (Running& each : running_) {
    if (each.source.ok()) (*each.source)->Collect(pass, sink);
  }
}

std::vector<SourceReport> RunningSources::Report(uint32_t categories) const {
  std::vector<SourceReport> reports;
  for (const auto& [entry, source] : running_) {
    if ((entry->category & categories) == 0) continue;
    reports.push_back({{entry->name, source.ok() ? (*source)->method() : "",
                        source.ok() ? (*source)->note() : std::string(source.status().message())},
                       entry->field,
                       entry->category});
  }
  ReportFramework(categories, reports);
  return reports;
}

}  // namespace profctl::agent
