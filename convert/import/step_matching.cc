#include "convert/import/step_matching.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace profctl::trace {
namespace {

// Wall clocks agree on a collective if it ends within this part of a step on both. Exits can be
// further apart on a busy host, so the wider limit serves where the two spans overlap.
constexpr int64_t kCloseExitsPerStep = 10;
constexpr int64_t kOverlappingExitsPerStep = 4;
// One shared step can agree by chance with a clock that is wrong.
constexpr size_t kMinWallClockSteps = 2;
// The steps that it takes to doubt the wall clocks in favour of the traces' numbers, and in favour
// of any other shift, of which there are many that could fit by chance.
constexpr size_t kMinStepsToKeepNumbers = 3;
constexpr size_t kMinPatternSteps = 6;
// One shift fits clearly better than another if its scatter is this many times smaller.
constexpr int64_t kClearlyBetter = 4;
// Even the members of one collective leave it about this far apart.
constexpr int64_t kExitNoiseNs = 25'000;
// The search by pattern goes this many steps to each side.
constexpr int64_t kMaxPatternShift = 64;

// A moment that recurs in each step: the end of one of its collectives, or of the step itself.
struct Beat {
  std::pair<int64_t, int64_t> id;  // A series, and the order in the step.
  int64_t step = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
};

std::vector<Beat> CollectiveBeats(const CountedSteps& worker) {
  std::vector<Beat> beats;
  for (const CollectiveTime& time : worker.collectives) {
    if (!time.place || !time.place->step) continue;
    beats.push_back({{time.collective.first, time.place->order},
                     *time.place->step,
                     time.entered_ns,
                     time.exited_ns});
  }
  return beats;
}

// Only workers that wait for each other end their steps together.
std::vector<Beat> StepBeats(const CountedSteps& worker) {
  std::vector<Beat> beats;
  if (!worker.iterations->keeps_in_step()) return beats;
  for (const ListedStep& step : worker.iterations->steps().steps) {
    beats.push_back({{-1, 0}, step.number, step.end_ns, step.end_ns});
  }
  return beats;
}

int64_t Quantile(std::vector<int64_t> values, size_t quarters) {
  const size_t nearest = (((values.size() - 1) * quarters) + 2) / 4;
  const auto at = values.begin() + static_cast<ptrdiff_t>(nearest);
  std::ranges::nth_element(values, at);
  return *at;
}

int64_t TypicalStepNs(const StepList& list) {
  std::vector<int64_t> lengths;
  for (size_t i = 0; i < list.steps.size(); ++i) {
    const bool is_last = i + 1 == list.steps.size();
    lengths.push_back((is_last ? list.steps[i].end_ns : list.steps[i + 1].start_ns) -
                      list.steps[i].start_ns);
  }
  return Quantile(std::move(lengths), 2);
}

// How a worker's beats compare with the known ones under one shift.
struct Fit {
  bool IsClearlyBetterThan(const Fit& other) const {
    return other.scatter_ns / kClearlyBetter > scatter_ns + kExitNoiseNs;
  }

  int64_t shift = 0;
  size_t pairs = 0;
  size_t steps = 0;
  int64_t offset_ns = 0;   // The median difference between the ends.
  int64_t scatter_ns = 0;  // Three quarters of the differences are this near to it.
};

// The beats of the workers whose shifts are settled, by their final step numbers.
class KnownBeats {
 public:
  void Add(const std::vector<Beat>& beats, int64_t shift) {
    const int64_t offset_ns = FitOf(beats, shift).offset_ns;
    for (Beat beat : beats) {
      beat = {beat.id, beat.step + shift, beat.start_ns - offset_ns, beat.end_ns - offset_ns};
      Series& series = series_[beat.id];
      if (series.by_step.try_emplace(beat.step, beat).second) series.by_end[beat.end_ns] = beat;
    }
  }

  // Returns nothing if none of the beats is of a known series.
  std::optional<StepShift> Match(const std::vector<Beat>& beats, int64_t step_ns) const {
    if (std::ranges::none_of(beats, [&](const Beat& beat) { return series_.contains(beat.id); })) {
      return std::nullopt;
    }
    const std::optional<Fit> by_wall = FitByWallClocks(beats, step_ns);
    const Fit likely = by_wall ? *by_wall : FitOf(beats, 0);
    if (FitsBetterUnshifted(beats, likely.shift)) return StepShift{0, MatchedBy::kTimingPattern};
    if (const std::optional<Fit> better = FindBetter(beats, likely)) {
      return StepShift{better->shift, MatchedBy::kTimingPattern};
    }
    return StepShift{likely.shift, by_wall ? MatchedBy::kWallClock : MatchedBy::kNothing};
  }

  bool FitsBetterUnshifted(const std::vector<Beat>& beats, int64_t shift) const {
    const Fit unshifted = FitOf(beats, 0);
    return unshifted.steps >= kMinStepsToKeepNumbers &&
           unshifted.IsClearlyBetterThan(FitOf(beats, shift));
  }

 private:
  struct Series {
    std::map<int64_t, Beat> by_step;
    std::map<int64_t, Beat> by_end;
  };

  Fit FitOf(const std::vector<Beat>& beats, int64_t shift) const {
    std::vector<int64_t> differences;
    std::set<int64_t> steps;
    for (const Beat& beat : beats) {
      const auto series = series_.find(beat.id);
      if (series == series_.end()) continue;
      const auto known = series->second.by_step.find(beat.step + shift);
      if (known == series->second.by_step.end()) continue;
      differences.push_back(beat.end_ns - known->second.end_ns);
      steps.insert(beat.step);
    }
    Fit fit{shift, differences.size(), steps.size()};
    if (differences.empty()) return fit;
    fit.offset_ns = Quantile(differences, 2);
    for (int64_t& each : differences) each = std::abs(each - fit.offset_ns);
    fit.scatter_ns = Quantile(std::move(differences), 3);
    return fit;
  }

  // The shift under which most shared beats are at the same time, if there is one.
  std::optional<Fit> FitByWallClocks(const std::vector<Beat>& beats, int64_t step_ns) const {
    std::map<int64_t, size_t> votes;
    for (const Beat& beat : beats) {
      const auto series = series_.find(beat.id);
      if (series == series_.end()) continue;
      const auto vote = [&](const Beat& known) {
        const bool overlap = beat.start_ns <= known.end_ns && known.start_ns <= beat.end_ns;
        if (std::abs(beat.end_ns - known.end_ns) <=
            step_ns / (overlap ? kOverlappingExitsPerStep : kCloseExitsPerStep)) {
          ++votes[known.step - beat.step];
        }
      };
      const std::map<int64_t, Beat>& by_end = series->second.by_end;
      const auto after = by_end.lower_bound(beat.end_ns);
      if (after != by_end.end()) vote(after->second);
      if (after != by_end.begin()) vote(std::prev(after)->second);
    }
    const std::optional<int64_t> shift = Elect(votes);
    if (!shift) return std::nullopt;
    const Fit fit = FitOf(beats, *shift);
    if (fit.steps < kMinWallClockSteps || 2 * votes[*shift] <= fit.pairs) return std::nullopt;
    return fit;
  }

  // Several shifts may fit, because the pattern repeats or by chance. The one that rests on the
  // most steps is then taken, and of those the one that moves the clock least.
  std::optional<Fit> FindBetter(const std::vector<Beat>& beats, const Fit& likely) const {
    if (!Fit().IsClearlyBetterThan(likely)) return std::nullopt;
    std::vector<Fit> fits;
    for (int64_t shift = -kMaxPatternShift; shift <= kMaxPatternShift; ++shift) {
      const Fit fit = FitOf(beats, shift);
      if (fit.steps >= std::max(kMinPatternSteps, likely.steps / 2) &&
          fit.IsClearlyBetterThan(likely)) {
        fits.push_back(fit);
      }
    }
    if (fits.empty()) return std::nullopt;
    const Fit best = std::ranges::min(fits, {}, &Fit::scatter_ns);
    std::erase_if(fits, [&](const Fit& fit) { return best.IsClearlyBetterThan(fit); });
    return std::ranges::min(fits, {}, [](const Fit& fit) {
      return std::pair(-static_cast<int64_t>(fit.steps), std::abs(fit.offset_ns));
    });
  }

  std::map<std::pair<int64_t, int64_t>, Series> series_;
};

class StepMatcher {
 public:
  explicit StepMatcher(std::span<const CountedSteps> workers)
      : workers_(workers), shifts_(workers.size()) {}

  std::vector<StepShift> Run() {
    for (size_t first = 0; first < workers_.size(); ++first) {
      if (shifts_[first]) continue;
      // It shares no collective with those before it, but others may share one with it.
      Settle(first,
             by_steps_.Match(StepBeats(workers_[first]), StepNs(first)).value_or(StepShift{}));
      for (bool grew = true; std::exchange(grew, false);) {
        for (size_t i = first + 1; i < workers_.size(); ++i) {
          if (!shifts_[i] && SettleByCollectives(i)) grew = true;
        }
      }
    }
    std::vector<StepShift> shifts;
    shifts.reserve(shifts_.size());
    for (const std::optional<StepShift>& each : shifts_)
      shifts.push_back(each.value_or(StepShift{}));
    if (shifts.empty()) return shifts;
    // Counting from the worker that began first keeps every number from going below its own.
    const StepShift least = std::ranges::min(shifts, {}, &StepShift::steps);
    for (StepShift& shift : shifts) {
      shift.steps -= least.steps;
      if (shift.by == MatchedBy::kNothing) shift.by = least.by;
    }
    return shifts;
  }

 private:
  int64_t StepNs(size_t i) const { return TypicalStepNs(workers_[i].iterations->steps()); }

  bool SettleByCollectives(size_t i) {
    const std::optional<int64_t> numbered = by_sequence_.ShiftOf(workers_[i].iterations->steps());
    std::optional<StepShift> shift =
        numbered ? StepShift{*numbered, MatchedBy::kSequenceNumbers}
                 : by_collectives_.Match(CollectiveBeats(workers_[i]), StepNs(i));
    // On a busy host the steps' ends can show a pattern that the collectives' exits blur.
    if (shift && !numbered && by_steps_.FitsBetterUnshifted(StepBeats(workers_[i]), shift->steps)) {
      shift = {0, MatchedBy::kTimingPattern};
    }
    if (shift) Settle(i, *shift);
    return shift.has_value();
  }

  void Settle(size_t i, StepShift shift) {
    shifts_[i] = shift;
    by_sequence_.Add(workers_[i].iterations->steps(), shift.steps);
    by_collectives_.Add(CollectiveBeats(workers_[i]), shift.steps);
    by_steps_.Add(StepBeats(workers_[i]), shift.steps);
  }

  const std::span<const CountedSteps> workers_;
  std::vector<std::optional<StepShift>> shifts_;
  StepsOfCollectives by_sequence_;
  KnownBeats by_collectives_;
  KnownBeats by_steps_;
};

}  // namespace

std::vector<StepShift> MatchSteps(std::span<const CountedSteps> workers) {
  return StepMatcher(workers).Run();
}

}  // namespace profctl::trace
