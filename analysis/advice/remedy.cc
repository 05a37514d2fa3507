#include "analysis/advice/remedy.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "analysis/quantiles.h"
#include "analysis/thresholds.h"
#include "base/text.h"

namespace profctl::analysis {
namespace {

struct SampleCount {
  void Add(bool passes) {
    all += 1;
    passed += passes ? 1 : 0;
  }

  double all = 0;
  double passed = 0;
};

Place FindPlace(const Surroundings& surroundings, const std::vector<WallSample>& samples) {
  PlaceSearch search(surroundings);
  search.Add(samples, 1);
  return search.Find(1);
}

}  // namespace

void Remedy::Cut(NodeId node, int64_t ns, uint16_t name) {
  if (ns <= 0) return;
  cuts.emplace_back(node, ns);
  weights[name] += static_cast<double>(ns);
}

const std::string& Remedy::Blamed(const JobModel& model) const {
  return model.records->name(KeyOfLargest(weights));
}

std::vector<size_t> Study::KernelRows() const {
  std::vector<size_t> rows;
  for (size_t row = 0; row < model.rows.size(); ++row) {
    if (model.rows[row].gpu == GpuDetail::kKernels) rows.push_back(row);
  }
  return rows;
}

std::string Study::PerStep(size_t count, size_t rows) const {
  const double each = static_cast<double>(count) / static_cast<double>(rows * model.grid.columns());
  return each < 1 ? absl::StrFormat("%.1g", each) : FormatCount(std::llround(each));
}

Remedy Study::RemoveUse(Use use) const {
  Remedy remedy;
  std::vector<WallSample> samples;
  for (size_t row = 0; row < model.rows.size(); ++row) {
    const std::vector<NamedSpan> spans = SpansOf(model, row, use);
    // A host that its GPU holds back in ways that the capture does not show has time to spare.
    if (spans.empty() || !model.rows[row].knows_host) continue;
    for (const NamedSpan& span : spans) {
      remedy.weights[span.name] += static_cast<double>(span.end_ns - span.start_ns);
    }
    for (const Piece& piece : model.rows[row].of(Side::kHost)) {
      if (const int64_t ns = hosts[row].In(piece, use); ns > 0) {
        remedy.cuts.emplace_back(piece.node, ns);
        std::ranges::copy(hosts[row].Samples(piece, use), std::back_inserter(samples));
      }
    }
  }
  if (remedy.empty()) return remedy;
  remedy.where = remedy.Blamed(model);
  remedy.place = FindPlace(surroundings, samples);
  return remedy;
}

Remedy Study::RemoveSampled(PlaceSearch::Filter filter) const {
  Remedy remedy{.where = std::string(trace::kStepName)};
  std::vector<WallSample> removed;  // And those of what they wait for.
  for (size_t row = 0; row < model.rows.size(); ++row) {
    if (!model.rows[row].knows_host || model.worker(row).wall_samples.empty()) continue;
    const std::vector<Piece>& pieces = model.rows[row].of(Side::kHost);
    std::vector<SampleCount> counts(pieces.size());
    std::map<uint32_t, SampleCount> by_stretch;
    for (size_t i = 0; i < pieces.size(); ++i) {
      for (const WallSample& sample : hosts[row].Samples(pieces[i], Use::kOther)) {
        const bool passes = filter(sample) && IsInsideStep(row, pieces[i], sample);
        if (!sample.is_of_steps() || passes) removed.push_back(sample);
        if (!sample.is_of_steps()) continue;
        counts[i].Add(passes);
        by_stretch[pieces[i].stretch].Add(passes);
      }
    }
    for (size_t i = 0; i < pieces.size(); ++i) {
      const SampleCount& usual = by_stretch[pieces[i].stretch];
      if (usual.passed == 0) continue;
      const double share = (counts[i].passed + (kSamplesOfStretch * usual.passed / usual.all)) /
                           (counts[i].all + kSamplesOfStretch);
      remedy.cuts.emplace_back(pieces[i].node, Scale(hosts[row].In(pieces[i], Use::kOther), share));
    }
  }
  if (static_cast<double>(std::ranges::count_if(removed, &WallSample::is_of_steps)) <
      kLeastSamples) {
    return {};
  }
  remedy.place = FindPlace(surroundings, removed);
  return remedy;
}

const GpuWork* LastLaunch(const WorkerRecords& worker, int64_t ns) {
  const auto after = std::ranges::upper_bound(worker.gpu_work, ns, {}, &GpuWork::call_ns);
  return after != worker.gpu_work.begin() ? &*std::prev(after) : nullptr;
}

bool CopiesToDevice(const JobModel& model, const GpuWork& work) {
  return work.type == GpuWork::Type::kCopy &&
         absl::StrContains(model.records->name(work.name), "HtoD");
}

std::string Quoted(std::string_view name) {
  constexpr size_t kMaxBytes = 70;
  return absl::StrCat("`", name.substr(0, kMaxBytes), name.size() > kMaxBytes ? "...`" : "`");
}

}  // namespace profctl::analysis
