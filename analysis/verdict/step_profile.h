// What some steps spent their own time on. Time that a collective held them up is left out, also
// from the spans around it.

#ifndef PROFCTL_ANALYSIS_VERDICT_STEP_PROFILE_H_
#define PROFCTL_ANALYSIS_VERDICT_STEP_PROFILE_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "analysis/verdict/schedule.h"
#include "trace/model/event.h"

namespace profctl::analysis {

// The stretches of one cell that are the worker's own.
class OwnTime {
 public:
  OwnTime(const Schedule& schedule, Cell cell);
  // All of a stretch.
  OwnTime(int64_t start_ns, int64_t end_ns)
      : starts_ns_{start_ns}, before_ns_{0, end_ns - start_ns}, end_ns_(end_ns) {}

  int64_t start_ns() const { return starts_ns_.front(); }
  int64_t end_ns() const { return end_ns_; }
  int64_t Within(int64_t from_ns, int64_t to_ns) const { return Until(to_ns) - Until(from_ns); }
  // How many of the stretches have begun by then.
  size_t Begun(int64_t ns) const;

 private:
  int64_t Until(int64_t ns) const;

  std::vector<int64_t> starts_ns_;
  std::vector<int64_t> before_ns_{0};  // The own time before each, and then all of it.
  int64_t end_ns_ = 0;
};

struct StepProfile {
  // Sums, in nanoseconds.
  struct Time {
    double depth() const { return count > 0 ? depths / count : 0; }

    double total = 0;
    double known = 0;  // The part for which the next two are.
    double preempted = 0;
    double blocked = 0;
    double count = 0;
    double depths = 0;
    std::string parent;
    std::vector<double> by_stretch;  // The total, by the stretch of own time that it ended in.
  };
  using ByName = absl::flat_hash_map<std::string, Time>;

  // `is_main` is whether its thread is the one that takes the steps.
  void Add(const trace::EventBatch& batch, const trace::Event& event, const OwnTime& own,
           bool is_main);

  void AddGpuWork(const Milestones& milestones, std::span<const GpuWork> launched);

  // Of the whole steps, as exactly as it is known.
  Time Whole() const;

  bool keeps_stretches = false;
  double cells = 0;
  double own_ns = 0;
  ByName spans;
  ByName functions;
  Time collections;  // Of garbage, on any thread, since they stop the others too.
  std::string collection_name;
  Time samples;
  // The work that the steps launched, apart from communication.
  double gpu_ns = 0;
  ByName kernels;
  ByName launchers;

 private:
  void AddSample(std::string_view stack, double ns);

  Time off_cpu_;
  Time steps_;
  Time phases_;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_VERDICT_STEP_PROFILE_H_
