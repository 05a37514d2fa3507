#include "analysis/advice/advise.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "analysis/advice/critical_path.h"
#include "analysis/advice/observer_effect.h"
#include "analysis/advice/remedy.h"
#include "analysis/quantiles.h"
#include "analysis/thresholds.h"
#include "base/text.h"

namespace profctl::analysis {
namespace {

struct Adviser {
  std::string_view kind;
  Remedy (*propose)(const Study& study);
  double least_saving = kLeastSaving;  // As a share of a step.
};

constexpr Adviser kAdvisers[] = {
    {"input", RemedyInput},
    {"device_sync", RemedyDeviceSyncs},
    {"pageable_copy", RemedyPageableCopies},
    {"launch_bound", RemedyLaunches},
    {"precision", RemedyPrecision},
    {"gc", RemedyCollections},
    {"checkpoint", RemedyCheckpoints},
    {"gil", RemedyGil, kLeastSampledSaving},
    {"blocking_call", [](const Study& study) { return RemedyBlockingCalls(study, 0); },
     kLeastSampledSaving},
    {"blocking_call", [](const Study& study) { return RemedyBlockingCalls(study, 1); },
     kLeastSampledSaving},
    {"blocking_call", [](const Study& study) { return RemedyBlockingCalls(study, 2); },
     kLeastSampledSaving},
    {"cpu_contention", RemedyCpuContention, kLeastCommonSaving},
    {"exposed_communication", RemedyCommunication, kLeastCommonSaving * kCompressedSaving},
    {"pipeline_bubble", RemedyPipelineBubbles, kLeastSampledSaving},
};

struct Edit {
  Edit With(const Remedy& remedy) const {
    Edit edit = *this;
    for (const auto& [node, ns] : remedy.cuts) {
      edit.work[node] -= std::clamp<int64_t>(ns, 0, std::max<int64_t>(edit.work[node], 0));
    }
    for (const NodeId node : remedy.released) edit.released[node] = true;
    return edit;
  }

  Graph::Work work;
  std::vector<bool> released;
};

// What the capture added falls on the hosts' ordinary work, in which the events are.
void RemoveObserver(double effect, Study& study) {
  const JobModel& model = study.model;
  const auto steps = static_cast<double>(model.grid.columns());
  for (size_t row = 0; row < model.rows.size(); ++row) {
    const WorkerRecords& worker = model.worker(row);
    const double added_ns =
        steps * std::min(static_cast<double>(model.mean_step_ns) * (1 - (1 / effect)),
                         static_cast<double>(worker.events) * kDearestEventNs /
                             static_cast<double>(worker.steps_seen));
    const std::vector<Piece>& pieces = model.rows[row].of(Side::kHost);
    double ordinary_ns = 0;
    for (const Piece& piece : pieces) {
      ordinary_ns += static_cast<double>(study.hosts[row].In(piece, Use::kOther));
    }
    if (added_ns >= ordinary_ns) continue;  // Then the capture is not what slowed it.
    for (const Piece& piece : pieces) {
      study.unobserved[piece.node] -=
          Scale(study.hosts[row].In(piece, Use::kOther), added_ns / ordinary_ns);
    }
  }
}

int64_t Percent(int64_t part, int64_t whole) { return std::llround(100 * Ratio(part, whole)); }

// Takes the remedy that gains the most, and then the best of the rest with that one followed.
std::vector<Advice> PriceRemedies(const Study& study) {
  const JobModel& model = study.model;
  std::vector<std::pair<const Adviser*, Remedy>> remedies;
  for (const Adviser& adviser : kAdvisers) {
    if (Remedy remedy = adviser.propose(study); !remedy.empty()) {
      remedies.emplace_back(&adviser, std::move(remedy));
    }
  }
  std::vector<Advice> advice;
  if (remedies.empty()) return advice;
  Edit followed{study.unobserved, std::vector<bool>(study.unobserved.size())};
  int64_t gained_ns = model.GainNs(followed.work);
  const int64_t step_ns = model.mean_step_ns - gained_ns;
  while (!remedies.empty()) {
    std::vector<int64_t> savings_ns;
    for (const auto& [adviser, remedy] : remedies) {
      const Edit edit = followed.With(remedy);
      const int64_t ns = model.GainNs(edit.work, edit.released) - gained_ns;
      savings_ns.push_back(Ratio(ns, step_ns) >= adviser->least_saving ? ns : 0);
    }
    const auto most = std::ranges::max_element(savings_ns);
    if (*most == 0) break;
    const auto best = remedies.begin() + (most - savings_ns.begin());
    const auto& [adviser, remedy] = *best;
    advice.push_back({adviser->kind, *most, remedy.where, remedy.place,
                      absl::StrCat("Save about ", FormatDuration(*most), " (",
                                   Percent(*most, step_ns), "%): ", remedy.message)});
    followed = followed.With(remedy);
    gained_ns += *most;
    remedies.erase(best);
  }
  std::ranges::stable_sort(advice, std::greater(), &Advice::saving_ns_per_step);
  return advice;
}

std::string DescribeBreakdown(const JobModel& model, const Breakdown& breakdown) {
  std::vector<std::pair<int64_t, std::string_view>> parts;
  for (size_t part = 0; part < kStepParts.size(); ++part) {
    const int64_t percent = Percent(breakdown.ns[part], model.mean_step_ns);
    if (percent > 0) parts.emplace_back(percent, kStepParts[part].word);
  }
  std::ranges::stable_sort(parts, std::greater(), [](const auto& part) { return part.first; });
  return absl::StrCat("A step takes ", FormatDuration(model.mean_step_ns),
                      parts.empty() ? "" : ": ",
                      absl::StrJoin(parts, ", ", absl::PairFormatter("% ")), ".");
}

std::string Close(const JobModel& model, const Breakdown& breakdown, bool has_advice) {
  const auto hides_kernels = [](const Row& row) {
    return row.gpu == GpuDetail::kNothing || row.gpu == GpuDetail::kCollectives;
  };
  if (std::ranges::any_of(model.rows, hides_kernels)) {
    return absl::StrCat(
        "Advice on launches, copies, precision and waits for the GPU needs its kernels: ",
        model.info().imported ? "record the traces with CUDA activity."
                              : "capture again with --gpu.");
  }
  if (has_advice || Ratio(breakdown[StepPart::kDevice], model.mean_step_ns) < kBusyGpuShare)
    return "";
  return "The job is near its limit: the GPU is busy, so only faster kernels would shorten a step.";
}

}  // namespace

StepAccount Advise(const JobModel& model, int64_t transfer_ns) {
  Study study{model, UsesOfHosts(model), model.graph.work()};
  CriticalPath path = FollowCriticalPath(model, study.hosts);
  transfer_ns = std::min(transfer_ns, path.breakdown[StepPart::kHost]);
  path.breakdown[StepPart::kHost] -= transfer_ns;
  path.breakdown[StepPart::kCommunication] += transfer_ns;
  const Breakdown& breakdown = study.breakdown = path.breakdown;
  StepAccount account{.breakdown = breakdown,
                      .critical_path = std::move(path.legs),
                      .observer_effect = MeasureObserverEffect(model),
                      .headline = DescribeBreakdown(model, breakdown)};
  if (const double effect = account.observer_effect.value_or(1); effect >= kNotableObserverEffect) {
    RemoveObserver(effect, study);
    absl::StrAppendFormat(&account.headline,
                          " That is %.2f times as long as just before the capture.", effect);
  }
  account.advice = PriceRemedies(study);
  account.closing = Close(model, breakdown, !account.advice.empty());
  if (account.closing.empty()) account.closing = DescribeWaitsForOthers(study);
  return account;
}

}  // namespace profctl::analysis
