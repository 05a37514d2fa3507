#include "analysis/findings/locate.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "analysis/findings/step_profile.h"

namespace profctl::analysis {
namespace {

// Some stretches of time, and the samples in them.
struct SampledSteps {
  void Add(const JobModel& model, Cell cell) {
    const OwnTime own(model, cell);
    ns += static_cast<double>(own.Within(own.start_ns(), own.end_ns()));
    for (const WallSample& sample : SamplesIn(model, cell.row, {own.start_ns(), own.end_ns()})) {
      if (own.Within(sample.time_ns - 1, sample.time_ns) > 0) samples.push_back(sample);
    }
  }

  void AddData(const JobModel& model, size_t row) {
    for (const NamedSpan& span : DataSpansOf(*model.records, model.grid, row)) {
      ns += static_cast<double>(span.end_ns - span.start_ns);
      const auto inside = SamplesIn(model, row, {span.start_ns, span.end_ns});
      samples.insert(samples.end(), inside.begin(), inside.end());
    }
  }

  std::vector<WallSample> samples;
  double ns = 0;
};

}  // namespace

void LocateSuspect(const JobModel& model, const Surroundings& surroundings, Suspect& suspect) {
  Finding& finding = suspect.finding;
  // These two strike wherever the thread happens to be.
  if (finding.cause == Cause::kPreempted || finding.cause == Cause::kGc) return;
  SampledSteps slow;
  SampledSteps usual;
  double gap_ns = 0;
  if (finding.kind == FindingKind::kInputBound) {
    for (size_t row = 0; row < model.rows.size(); ++row) slow.AddData(model, row);
    gap_ns = slow.ns;
  } else {
    for (const Suspect::Example& example : suspect.examples) {
      slow.Add(model, example.slow);
      usual.Add(model, example.usual);
      gap_ns += static_cast<double>(example.excess_ns);
    }
    gap_ns = std::max(gap_ns, slow.ns - usual.ns);
  }
  PlaceSearch search(surroundings);
  search.Add(slow.samples, slow.ns);
  search.Add(usual.samples, -usual.ns);
  const auto is_blocked = [](const auto& each) { return each.state == trace::WallState::kBlocked; };
  if (finding.cause == Cause::kUnknown && search.Explains(is_blocked, gap_ns)) {
    finding.cause = Cause::kBlocked;
  }
  Place place = search.Find(gap_ns);
  if (place.whose == Place::Whose::kGilHolder) finding.cause = Cause::kGil;
  // Samples of CPU time, where there are any, see native code better.
  if (finding.place.empty() || finding.cause == Cause::kGil || !place.source().empty()) {
    finding.place = std::move(place);
  }
}

}  // namespace profctl::analysis
