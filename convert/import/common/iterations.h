// A worker's steps as its trace numbers them, and the places of its collectives in those steps.
//
// Where a trace has no sequence numbers, a collective is known by its step and its order in that
// step. Such numbers must follow when the steps get other numbers, or when other spans become the
// steps. Not thread-safe.

#ifndef PROFCTL_CONVERT_IMPORT_COMMON_ITERATIONS_H_
#define PROFCTL_CONVERT_IMPORT_COMMON_ITERATIONS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "trace/model/event.h"
#include "trace/steps/step_list.h"

namespace profctl::trace {

// The group of a collective whose trace does not say, in a job that has groups of some ranks only.
inline constexpr std::string_view kUnknownGroup = "(unknown)";
// Of a collective, as a bool: its sequence number is not the trace's own.
inline constexpr std::string_view kByOrderArg = "by_order";

// So the third collective of step 12 is number 12000002.
inline constexpr int64_t kNumbersPerStep = 1'000'000;
// Step numbers wrap around here, so that a sequence number cannot overflow.
inline constexpr int64_t kMaxStepNumber = kNumbersPerStep * kNumbersPerStep;

// The 12 of "ProfilerStep#12".
std::optional<int64_t> ProfilerStepNumber(std::string_view name);

struct PlaceInStep {
  // The sequence number, once `shift` is added to the worker's step numbers.
  int64_t Sequence(int64_t shift) const;

  std::optional<int64_t> step;  // Absent before the first step.
  int64_t order = 0;
};

class Iterations {
 public:
  void Add(const EventBatch& batch);
  // Call this once, after the last Add and before anything below.
  void Finish();

  const StepList& steps() const { return list_; }
  // Whether it takes part in a collective of a whole group, and so keeps in step with others.
  bool keeps_in_step() const { return keeps_in_step_; }
  // Returns nothing unless the collective has kByOrderArg.
  std::optional<PlaceInStep> PlaceOf(const Name& name, Args args) const;

 private:
  using Series = std::tuple<std::string, int64_t, bool>;  // A group, a peer and whether it sends.
  struct Counted {
    int64_t sequence = 0;
    int64_t call_ns = 0;
    PlaceInStep place;
  };

  static std::optional<Series> CountedSeriesOf(const Name& name, Args args);

  StepList list_;
  bool keeps_in_step_ = false;
  std::map<Series, std::vector<Counted>> counted_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_COMMON_ITERATIONS_H_
