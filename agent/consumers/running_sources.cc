#include "agent/consumers/running_sources.h"

#include <algorithm>

#include "agent/consumers/framework.h"

namespace profctl::agent {

void RunningSources::Start(const ConsumerOptions& options) {
  // Not a round number, so that it does not fall into step with the job.
  constexpr uint32_t kDefaultSampleHz = 99;
  SourceOptions given{.sample_hz = options.sample_hz != 0 ? options.sample_hz : kDefaultSampleHz,
                      .duration_ns = options.duration_ns};
  for (const SourceEntry& entry : SourceTable()) {
    // Two of the sources that do not borrow have sizeable buffers, so each gets half.
    given.memory_bytes = entry.borrows ? memory_bytes_ : memory_bytes_ / 2;
    given.with_all = (entry.category & options.optional_categories) != 0;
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

size_t RunningSources::borrowed_bytes() const {
  return memory_bytes_ * std::ranges::count_if(running_, [](const Running& each) {
           return each.entry->borrows && each.source.ok();
         });
}

bool RunningSources::Starting(uint32_t categories) const {
  return std::ranges::any_of(running_, [categories](const Running& each) {
    return (each.entry->category & categories) != 0 && each.source.ok() &&
           (*each.source)->starting();
  });
}

bool RunningSources::Settle(uint32_t categories) {
  bool settled = true;
  for (Running& each : running_) {
    if ((each.entry->category & categories) == 0 || !each.source.ok()) continue;
    settled &= (*each.source)->Settle();
  }
  return settled;
}

void RunningSources::Collect(const SourcePass& pass, SourceSink& sink) {
  for (Running& each : running_) {
    if (each.source.ok()) (*each.source)->Collect(pass, sink);
  }
}

std::vector<SourceReport> RunningSources::Report(uint32_t categories) const {
  std::vector<SourceReport> reports;
  for (const auto& [entry, source] : running_) {
    if ((entry->category & categories) == 0 || (source.ok() && !(*source)->applies())) continue;
    reports.push_back({{std::string(entry->name), source.ok() ? (*source)->method() : "",
                        source.ok() ? (*source)->note() : std::string(source.status().message()),
                        source.ok() ? (*source)->device() : ""},
                       entry->field,
                       entry->category});
  }
  ReportFramework(categories, reports);
  return reports;
}

}  // namespace profctl::agent
