#include "analysis/report/report.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "analysis/report/memory_curves.h"
#include "analysis/report/page.h"
#include "analysis/report/page_values.h"
#include "analysis/report/shown_workers.h"
#include "analysis/report/stack_tree.h"
#include "analysis/report/summary_data.h"
#include "analysis/report/thread_stacks.h"
#include "analysis/report/timeline.h"
#include "base/json_writer.h"
#include "base/status_macros.h"

namespace profctl::analysis::report {

absl::StatusOr<std::string> MakeReport(trace::CaptureReader& reader, const Summary& summary,
                                       std::string_view title) {
  const ShownWorkers shown = ChooseShownWorkers(summary);
  Timeline timeline(summary, shown);
  RETURN_IF_ERROR(reader.Read(timeline.selection(), [&](const trace::EventBatch& batch) {
    timeline.Add(batch);
    return absl::OkStatus();
  }));

  StackTree stacks(summary, shown);
  MemoryCurves memory(summary, shown);
  trace::Selection selection{.workers = stacks.Workers()};
  std::ranges::copy(shown.in_memory, std::back_inserter(selection.workers));
  RETURN_IF_ERROR(reader.Read(selection, [&](const trace::EventBatch& batch) {
    stacks.Add(batch);
    memory.Add(batch);
    return absl::OkStatus();
  }));

  JsonWriter json({.escape = JsonStyle::Escape::kHtml});
  WriteSummaryData(summary, shown, json.BeginObject().Field("title", PageText(title)));
  WriteThreadStacks(summary, json.Key("threads"));
  timeline.Write(json.Key("timeline"));
  stacks.Write(json.Key("stacks"));
  memory.Write(json.Key("memory"));
  return absl::StrCat(PageBeforeData(), json.End().text(), PageAfterData());
}

bool HasTitle(std::string_view page, std::string_view title) {
  JsonWriter json({.escape = JsonStyle::Escape::kHtml});
  return absl::StrContains(page, json.BeginObject().Field("title", PageText(title)).text());
}

}  // namespace profctl::analysis::report
