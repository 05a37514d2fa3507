#include "client/cli/result_flags.h"

#include <iterator>

#include "analysis/summary/span_groups.h"

namespace profctl::cli {

void AddPartialFlag(FlagSet& set, ResultFlags& flags) {
  set.Switch("--allow-partial", flags.allow_partial, "Exit with 0 where it would be 3");
}

void AddResultFlags(FlagSet& set, ResultFlags& flags) {
  set.Switch("--json", flags.json, "Print one JSON document");
  AddPartialFlag(set, flags);
}

void AddTopFlag(FlagSet& set, ResultFlags& flags) {
  set.Count("--top", flags.top, INT32_MAX, "How many ops to list (default 15)", &flags.tables);
}

void AddStepSpanFlag(FlagSet& set, ResultFlags& flags) {
  set.Text("--step-span", flags.step_span, "NAME",
           "Take each span of this name for a step; * stands for any text");
}

void AddStepFlags(FlagSet& set, ResultFlags& flags) {
  AddStepSpanFlag(set, flags);
  set.Count("--skip-steps", flags.skip_steps, kMaxSteps,
            "Leave out each worker's first N steps, and all before them", nullptr, /*min=*/0);
}

void AddSummaryFlags(FlagSet& set, ResultFlags& flags) {
  const auto words = [](const auto& names) {
    return std::vector<std::string>(std::begin(names), std::end(names));
  };
  set.Switch("--tables", flags.tables, "Show every table, and not only what fits on a screen");
  AddTopFlag(set, flags);
  set.Text("--group-by", flags.group_by, "", "What makes a row of ops (default op)")
      .OneOf(words(analysis::kGroupByNames));
  set.Text("--sort", flags.sort, "", "What orders the rows (default self)")
      .OneOf(words(analysis::kSortByNames));
  AddResultFlags(set, flags);
}

}  // namespace profctl::cli
