// What some steps spent their own time on. Time that a collective held them up is left out, also
// from the spans around it.

#ifndef PROFCTL_ANALYSIS_FINDINGS_STEP_PROFILE_H_
#define PROFCTL_ANALYSIS_FINDINGS_STEP_PROFILE_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "analysis/model/job_model.h"
#include "trace/model/event.h"

namespace profctl::analysis {

// The host's own time in one step.
class OwnTime {
 public:
  OwnTime(const JobModel& model, Cell cell);

  int64_t start_ns() const { return whole_.start_ns; }
  int64_t end_ns() const { return whole_.end_ns; }
  int64_t Within(int64_t from_ns, int64_t to_ns) const { return own_.Within(from_ns, to_ns); }
  // The stretch that the host was in just before then.
  uint32_t StretchAt(int64_t ns) const;

 private:
  const JobModel& model_;
  Interval whole_;
  std::span<const Piece> pieces_;
  Intervals own_;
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
    std::vector<double> by_stretch;  // The total, by the stretch that it ended in.
  };
  using ByName = absl::flat_hash_map<std::string, Time>;

  // No time for a name that is absent.
  static Time Lookup(const ByName& times, const std::string& name);

  // What the thread of an event is to the steps.
  enum class Thread : uint8_t {
    kOther,
    kMain,
    kDelegating,  // It takes the steps, and waits while another runs their backward passes.
    kBackward,
  };
  void Add(const trace::EventBatch& batch, const trace::Event& event, const OwnTime& own,
           Thread thread);

  void AddGpuWork(const Records& records, std::span<const GpuWork> launched);

  // Of the whole steps, as exactly as it is known.
  Time Whole() const;

  bool keeps_stretches = false;
  double cells = 0;
  double own_ns = 0;  // On the side that is compared.
  ByName spans;
  ByName functions;
  Time collections;  // Of garbage, on any thread, since they stop the others too.
  std::string collection_name;
  Time samples;
  double others_preempted_ns = 0;  // Of the threads that do not work on the steps.
  // The work that the steps launched, apart from communication.
  ByName kernels;
  ByName launchers;

 private:
  void AddSample(std::string_view stack, double ns);

  Time off_cpu_;
  Time steps_;
  Time phases_;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_FINDINGS_STEP_PROFILE_H_
