// How fast matrix products, convolutions, attention and other ops that state their FLOPs ran, and
// how near that is to their GPU's limit. An op's time is that of the kernels that it launched, or
// its own in a worker that uses no GPU. Not thread-safe.

#ifndef PROFCTL_ANALYSIS_SUMMARY_OP_RATES_H_
#define PROFCTL_ANALYSIS_SUMMARY_OP_RATES_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "analysis/model/records.h"
#include "analysis/summary/gpu_peaks.h"
#include "trace/model/event.h"
#include "trace/stats/gpu_launches.h"

namespace profctl::analysis {

// The ops of one name and shapes, on one model of GPU or on CPUs.
struct RateRow {
  double PerSecond(double each) const {
    return each * static_cast<double>(count) * 1e9 / static_cast<double>(ns);
  }
  // The least time that the peaks allow, over the time taken. Absent without them.
  std::optional<double> ShareOfLimit() const;
  bool is_memory_bound() const { return bytes * peak.flops > flops * peak.bytes; }

  std::string op;
  std::vector<std::string> shapes;
  std::string type;  // Of its operands, or "tf32".
  std::string gpu_model;
  double flops = 0;  // These two are of one op.
  double bytes = 0;
  GpuPeak peak;
  bool on_gpu = false;
  uint64_t count = 0;
  int64_t ns = 0;
};

class OpRates {
 public:
  explicit OpRates(const trace::CaptureInfo& info) : info_(info), workers_(info.workers.size()) {}

  void Add(const trace::EventBatch& batch);
  // Takes what trace::GpuLaunches gives.
  void AddGpuWork(const trace::EventBatch& work, std::span<const trace::Launch> launches);

  // The most time first.
  std::vector<RateRow> Rows(const Records& records) const;

 private:
  struct Op {
    int64_t start_ns;
    int64_t end_ns;
    uint32_t row;
    bool has_kernels = false;
  };
  struct Total {
    uint64_t count = 0;
    int64_t ns = 0;
  };
  struct Worker {
    absl::flat_hash_map<uint32_t, std::deque<Op>> ops;  // By tid, in order. None is in another.
    size_t kept = 0;
    absl::flat_hash_map<uint32_t, Total> on_host;  // These two by row.
    absl::flat_hash_map<uint32_t, Total> on_gpu;
  };

  std::optional<uint32_t> FindRow(const trace::EventBatch& batch, const trace::Event& event);

  const trace::CaptureInfo& info_;
  std::vector<Worker> workers_;
  std::vector<RateRow> rows_;
  absl::flat_hash_map<std::string, std::optional<uint32_t>> row_ids_;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_OP_RATES_H_
