// The summary's tables that have a row for each worker. `listed` holds indices into the workers.
// A table is empty if none of those has data for it.

#ifndef PROFCTL_ANALYSIS_SUMMARY_WORKER_TABLES_H_
#define PROFCTL_ANALYSIS_SUMMARY_WORKER_TABLES_H_

#include <cstddef>
#include <span>
#include <string>

#include "analysis/summary/summary.h"

namespace profctl::analysis {

// Where each worker of a snapshot is, and how far back it reached.
std::string SnapshotTable(const trace::CaptureInfo& info, std::span<const size_t> listed);
std::string WorkerTable(const Summary& summary, std::span<const size_t> listed);
// How each worker's steps split, and its samples.
std::string CpuTable(const Summary& summary, std::span<const size_t> listed);
std::string GpuTable(const Summary& summary, std::span<const size_t> listed);
// The counters that the agent keeps. All but the resident memory are running totals.
std::string GpuReadingsTable(const Summary& summary, std::span<const size_t> listed);
std::string CounterTable(const Summary& summary, std::span<const size_t> listed);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_WORKER_TABLES_H_
