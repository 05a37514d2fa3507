// The steps' thread sleeps, or waits for a file, a socket or a child process. The edit is that the
// calls in one function return at once.
//
// A wait for the job's own threads or pools is different, since they may be doing the step's work.
// It gets no saving, and is only described.

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "analysis/advice/remedy.h"
#include "analysis/quantiles.h"
#include "analysis/thresholds.h"

namespace profctl::analysis {
namespace {

enum class Blocked : uint8_t { kNot, kOutside, kOnOthers };

Blocked HowBlocked(const Stacks& stacks, const WallSample& sample) {
  const Stacks::Leaf leaf = stacks.stack(sample.stack).leaf;
  if (sample.state != trace::WallState::kBlocked || sample.call == WallSample::Call::kUnknown ||
      leaf == Stacks::Leaf::kPyTorch || leaf == Stacks::Leaf::kEventLoop) {
    return Blocked::kNot;
  }
  return sample.call == WallSample::Call::kFutex || leaf == Stacks::Leaf::kProcessPool
             ? Blocked::kOnOthers
             : Blocked::kOutside;
}

// The innermost line of the user's own, or else of a library's.
std::optional<uint32_t> CallerOf(const Surroundings& around, const WallSample& sample) {
  std::optional<uint32_t> caller;
  for (const uint32_t line : around.stacks.stack(sample.stack).lines) {
    if (around.lines[line] && around.stacks.line(line).is_python) continue;
    if (!caller || !around.stacks.line(line).is_library || around.stacks.line(*caller).is_library) {
      caller = line;
    }
  }
  return caller;
}

// Samples that are blocked under one function, or under one line of the function with the loop.
struct Site {
  using Key = std::pair<uint32_t, uint32_t>;
  static Key KeyOf(const Surroundings& around, const WallSample& sample) {
    const std::optional<uint32_t> line = CallerOf(around, sample);
    if (!line) return {kNoIndex, 0};
    const uint32_t function = around.stacks.line(*line).function;
    return {function, around.functions[function] ? *line : 0};
  }

  Place place(const Stacks& stacks) const {
    return lines.empty() ? Place() : Place{stacks.line(KeyOfLargest(lines)).text};
  }

  Key key;
  double samples = 0;
  double share = 0;  // Of all the samples in the hosts' own time.
  std::map<uint32_t, double> lines;
};

// The one with the most samples first.
std::vector<Site> FindSites(const Study& study, Blocked how) {
  std::map<Site::Key, Site> by_key;
  double all = 0;
  for (size_t row = 0; row < study.model.rows.size(); ++row) {
    for (const Piece& piece : study.model.rows[row].of(Side::kHost)) {
      for (const WallSample& sample : study.hosts[row].Samples(piece, Use::kOther)) {
        all += sample.is_of_steps() ? 1 : 0;
        if (HowBlocked(study.surroundings.stacks, sample) != how) continue;
        if (!study.IsInsideStep(row, piece, sample)) continue;
        const Site::Key key = Site::KeyOf(study.surroundings, sample);
        Site& site = by_key.try_emplace(key, Site{key}).first->second;
        site.samples += 1;
        if (const auto line = CallerOf(study.surroundings, sample)) site.lines[*line] += 1;
      }
    }
  }
  std::vector<Site> sites;
  for (auto& [key, site] : by_key) {
    site.share = site.samples / all;
    sites.push_back(std::move(site));
  }
  std::ranges::stable_sort(sites, std::greater(), &Site::samples);
  return sites;
}

}  // namespace

Remedy RemedyBlockingCalls(const Study& study, size_t place) {
  const std::vector<Site> sites = FindSites(study, Blocked::kOutside);
  if (place >= sites.size()) return {};
  const Surroundings& around = study.surroundings;
  Remedy remedy = study.RemoveSampled([&](const WallSample& sample) {
    return HowBlocked(around.stacks, sample) == Blocked::kOutside &&
           Site::KeyOf(around, sample) == sites[place].key;
  });
  remedy.place = sites[place].place(around.stacks);
  remedy.message = absl::StrCat(
      "steps are blocked in ", remedy.place.empty() ? "code without symbols" : remedy.place.Words(),
      ". If they do not need the result, leave that to another thread, or do it less often.");
  return remedy;
}

std::string DescribeWaitsForOthers(const Study& study) {
  const std::vector<Site> sites = FindSites(study, Blocked::kOnOthers);
  if (sites.empty() || sites[0].share < kNotableWaitShare || sites[0].samples < kLeastSamples ||
      sites[0].lines.empty()) {
    return "";
  }
  return absl::StrCat("For ", std::llround(100 * sites[0].share),
                      "% of the host's time, steps wait for a lock or for other workers in ",
                      sites[0].place(study.surroundings.stacks).Words(),
                      ". --sample shows what other threads do.");
}

}  // namespace profctl::analysis
