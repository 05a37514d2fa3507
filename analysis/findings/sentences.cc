#include "analysis/findings/sentences.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "analysis/quantiles.h"
#include "analysis/thresholds.h"
#include "analysis/worker_names.h"
#include "base/text.h"
#include "trace/model/event.h"

namespace profctl::analysis {
namespace {

constexpr std::string_view kCauseWords[] = {
    ", computing",
    ", blocked rather than computing",
    ", waiting for a CPU that something else has",
    ", collecting garbage",
    ", after every member has arrived",
    "",
    ", on a GPU whose clocks are throttled",
    ", waiting for the GIL",
};

std::string Who(const trace::CaptureInfo& info, const Verdict& verdict, const Finding& finding) {
  const auto judged = std::ranges::count_if(
      verdict.workers, [](const WorkerSteps& worker) { return !worker.steps.empty(); });
  return std::ssize(finding.workers) == judged && judged > 1 ? "all ranks"
                                                             : NameWorkers(info, finding.workers);
}

bool IsNearlyAll(size_t steps, size_t of) {
  return static_cast<double>(steps) >= (1 - kRareShare) * static_cast<double>(of);
}

std::string PlaceWords(const Place& place) {
  if (place.whose == Place::Whose::kGilHolder) return ", which " + place.HolderWords();
  if (place.empty()) return "";
  const bool is_loader = place.whose == Place::Whose::kLoaderWorker;
  return (is_loader ? ", while a DataLoader's worker is in " : " in ") + place.Words();
}

std::string What(const trace::CaptureInfo& info, const Verdict& verdict, const Finding& finding) {
  std::string who = Who(info, verdict, finding);
  const std::string_view s = finding.workers.size() == 1 ? "s" : "";
  const size_t all = verdict.step_numbers.size();
  const std::string steps =
      absl::StrCat(FormatCount(finding.steps), " of ", FormatCount(all), " steps");
  const std::string cost = absl::StrCat(finding.is_lower_bound ? "at least " : "",
                                        FormatDuration(finding.cost_ns_per_step));
  const std::string averaged = absl::StrCat(", which costs ", cost, " a step on average");
  const std::string& role = info.workers[finding.workers[0]].role;
  switch (finding.kind) {
    case FindingKind::kStraggler:
      if (IsNearlyAll(finding.steps, all))
        return absl::StrCat(who, " hold", s, " up every step by ", cost);
      if (!IsNearlyAll(finding.steps, all - finding.first_step)) {
        return absl::StrCat(who, " hold", s, " up ", steps, averaged);
      }
      return absl::StrCat(who, " hold", s, " up ", steps, ", from step ",
                          verdict.step_numbers[finding.first_step], " on", averaged);
    case FindingKind::kRotatingStraggler:
      return absl::StrCat(who, " take turns holding up ", steps, averaged);
    case FindingKind::kStall:
      return absl::StrCat(who, " stall", s, " in ", finding.steps == 1 ? "" : steps + ", most in ",
                          "step ", verdict.step_numbers[finding.worst_step], averaged);
    case FindingKind::kUnbalancedStage:
      return absl::StrCat("the pipeline stage ", role.empty() ? "" : role + " ", "of ", who,
                          " has more work than the others, and holds up every step by ", cost);
    case FindingKind::kInputBound:
      return absl::StrCat(who, " wait", s, " for data, which holds up every step by ", cost);
    case FindingKind::kHang:
    case FindingKind::kSlowdown:
      break;
  }
  return who;
}

}  // namespace

std::string DescribeFinding(const trace::CaptureInfo& info, const Verdict& verdict,
                            const Finding& finding) {
  const int64_t alone_ns = finding.alone_ns;
  std::string text =
      absl::StrCat(What(info, verdict, finding), " (",
                   std::llround(100 * Ratio(finding.cost_ns_per_step, verdict.mean_step_ns)),
                   "% of the step): ");
  if (finding.where == trace::kStepName) {
    absl::StrAppend(&text, finding.on_gpu ? "the work between collectives"
                                          : "no one span explains it, and the step's own work");
  } else if (finding.cause == Cause::kTransfer) {
    absl::StrAppend(&text, "mostly in `", finding.where, "`, transfer");
  } else {
    // A kernel's name may run to thousands of characters.
    constexpr size_t kMaxKernelBytes = 100;
    const bool is_long = finding.on_gpu && finding.where.size() > kMaxKernelBytes;
    absl::StrAppend(
        &text, "`",
        std::string_view(finding.where).substr(0, is_long ? kMaxKernelBytes : finding.where.size()),
        is_long ? "...`" : "`");
  }
  absl::StrAppend(&text, " takes ", FormatDuration(finding.there_ns));
  if (finding.kind != FindingKind::kInputBound) {
    const bool is_passing =
        finding.kind == FindingKind::kStall || finding.kind == FindingKind::kRotatingStraggler;
    absl::StrAppend(&text, is_passing ? " then and " : " there and ",
                    finding.elsewhere_ns > 0 ? FormatDuration(finding.elsewhere_ns) : "no time",
                    is_passing ? " otherwise" : " elsewhere");
  }
  const bool computes_on_gpu = finding.on_gpu && finding.cause == Cause::kCompute;
  if (finding.cause == Cause::kBlocked && !finding.place.empty()) {
    text += ", blocked";
  } else if (finding.cause == Cause::kUnknown && !finding.place.empty() &&
             finding.place.whose == Place::Whose::kSteps) {
    text += ", mostly";
  } else {
    text += computes_on_gpu ? ", on the GPU" : kCauseWords[static_cast<size_t>(finding.cause)];
  }
  absl::StrAppend(&text, PlaceWords(finding.place), ".");
  if (Ratio(finding.cost_ns_per_step, alone_ns) < kHiddenCostShare) {
    absl::StrAppend(&text, " With nothing else slow it would cost ", FormatDuration(alone_ns), ".");
  } else if (Ratio(finding.first_ns, finding.cost_ns_per_step) < kHiddenCostShare) {
    text += " To gain that, another of these findings must be fixed too.";
  }
  if (!finding.host.empty()) absl::StrAppend(&text, " All of them are on ", finding.host, ".");
  if (!finding.role.empty())
    absl::StrAppend(&text, " All of them have the role ", finding.role, ".");
  if (finding.onset)
    absl::StrAppend(&text, " It has been so ", DescribeOnset(info, *finding.onset), ".");
  return text;
}

std::string DescribeOnset(const trace::CaptureInfo& info, const Onset& onset) {
  const std::string age = FormatAge(info.duration_ns - onset.ns);
  if (onset.is_oldest) return absl::StrCat("for as far back as the summaries go, ", age);
  return absl::StrCat("since ", onset.is_exact ? "" : "about ", "step ",
                      onset.step < 0 ? absl::StrCat(onset.step) : FormatCount(onset.step), ", ",
                      age, " ago");
}

}  // namespace profctl::analysis
