#include "client/watch/layout.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/table.h"
#include "base/text.h"

namespace profctl::client::watch {
namespace {

// The last step's time, or the running one's once that is longer.
int64_t StepNs(const trace::WorkerInfo& worker) {
  return std::max(worker.recent_step_ns.empty() ? 0 : worker.recent_step_ns.back(),
                  worker.step && worker.step->inside ? Bounded(worker.step->age_ns) : 0);
}

std::vector<std::string> Row(const Reading& reading) {
  const trace::WorkerInfo& worker = reading.info;
  const std::optional<int64_t> usual_ns = UsualStepNs(worker.recent_step_ns);
  return {worker.rank >= 0 ? absl::StrCat(worker.rank) : "-",
          worker.address,
          worker.step ? absl::StrCat(worker.step->number) : "-",
          worker.recent_step_ns.empty() ? "-" : FormatDuration(worker.recent_step_ns.back()),
          usual_ns ? FormatDuration(*usual_ns) : "-",
          reading.answering() ? worker.Position()
                              : absl::StrCat(trace::StatusName(worker.status), ": silent for ",
                                             FormatDuration(reading.silent_ns))};
}

}  // namespace

std::string ProgressTable(Readings readings, size_t max_lines) {
  if (max_lines == 0) return "";
  std::vector<const Reading*> rows(readings.begin(), readings.end());
  std::ranges::stable_sort(rows, {}, [](const Reading* reading) {
    return std::tuple(reading->info.rank < 0, reading->info.rank);
  });
  std::string rest;
  if (rows.size() >= max_lines) {
    std::ranges::stable_sort(rows, {}, [](const Reading* reading) {
      return std::tuple(reading->answering(), reading->answering() ? -StepNs(reading->info) : 0);
    });
    const Readings hidden = Readings(rows).subspan(std::max<size_t>(max_lines, 2) - 2);
    const auto silent = std::ranges::count(hidden, false, &Reading::answering);
    rest = absl::StrCat("and ", FormatCount(hidden.size()), " more",
                        silent > 0 ? absl::StrCat(", ", FormatCount(silent), " silent") : "", "\n");
    if (max_lines == 1) return rest;
    rows.resize(max_lines - 2);
  }
  constexpr auto kLeft = Table::Align::kLeft;
  Table table({{"rank"},
               {"worker", kLeft, /*optional=*/false, /*max_width=*/32},
               {"step"},
               {"step time"},
               {"usual"},
               {"position", kLeft}});
  for (const Reading* reading : rows) table.AddRow(Row(*reading));
  return table.ToString() + rest;
}

std::string CutLines(std::string_view text, size_t max_width) {
  std::string cut;
  size_t width = 0;
  for (const char byte : text) {
    if ((byte & 0xc0) != 0x80) ++width;
    if (byte == '\n') width = 0;
    if (width <= max_width) cut += byte;
  }
  return cut;
}

}  // namespace profctl::client::watch
