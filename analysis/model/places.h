// Finds the function and the line that some time was spent in, from wall samples.
//
//   PlaceSearch search(places);
//   search.Add(slow_samples, slow_ns);
//   search.Add(usual_samples, -usual_ns);
//   const Place place = search.Find(slow_ns - usual_ns);

#ifndef PROFCTL_ANALYSIS_MODEL_PLACES_H_
#define PROFCTL_ANALYSIS_MODEL_PLACES_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "analysis/model/job_model.h"
#include "analysis/place.h"

namespace profctl::analysis {

// The row's samples between two times, of every state.
std::span<const WallSample> SamplesIn(const JobModel& model, size_t row, Interval time);

// What all searches of one capture share: the code that is around every step, such as the function
// with the training loop. It explains nothing.
struct Surroundings {
  explicit Surroundings(const JobModel& model);

  const Stacks& stacks;
  std::vector<bool> lines;
  std::vector<bool> functions;
};

class PlaceSearch {
 public:
  using Filter = absl::FunctionRef<bool(const WallSample&)>;

  explicit PlaceSearch(const Surroundings& surroundings) : surroundings_(surroundings) {}

  // The samples of the steps' threads among these stand for `ns` together. It is negative for time
  // to compare with.
  void Add(std::span<const WallSample> samples, double ns);

  // Whether the steps' samples that pass the filter have half of `gap_ns`, and not by chance.
  bool Explains(Filter filter, double gap_ns) const;

  // The place that has most of `gap_ns`. Where the steps wait for the GIL or for a DataLoader's
  // worker, it is the place of what they wait for.
  Place Find(double gap_ns) const;

 private:
  struct Weighted {
    WallSample sample;
    double ns;
  };

  Place FindAmong(Filter filter, double gap_ns) const;
  Place FindAwaited(trace::WallState state, Place::Whose whose) const;

  const Surroundings& surroundings_;
  std::vector<Weighted> samples_;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_MODEL_PLACES_H_
