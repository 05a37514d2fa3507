#include "analysis/summary/rate_tables.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "analysis/summary/cells.h"

namespace profctl::analysis {
namespace {

// "[64,128] [128,32]"
std::string ListDimensions(const RateRow& row) {
  return absl::StrJoin(row.shapes, " ", [](std::string* out, std::string_view shape) {
    out->append(shape.substr(shape.rfind('[')));
  });
}

}  // namespace

std::string DescribeRates(const Summary& summary) {
  const auto first = std::ranges::find_if(summary.rates, &RateRow::on_gpu);
  if (first == summary.rates.end()) return "";
  if (!first->ShareOfLimit()) {
    return absl::StrCat("The peak of ", first->gpu_model.empty() ? "the GPU" : first->gpu_model,
                        first->type.empty() ? "" : " in " + first->type, " is unknown.");
  }
  double ns = 0;
  double least_ns = 0;
  double kernel_ns = 0;
  for (const RateRow& row : summary.rates) {
    if (const std::optional<double> share = row.ShareOfLimit()) {
      ns += static_cast<double>(row.ns);
      least_ns += *share * static_cast<double>(row.ns);
    }
  }
  for (const KernelRow& kernel : summary.kernels) {
    if (!kernel.communication) kernel_ns += static_cast<double>(kernel.total_ns);
  }
  return absl::StrFormat(
      "These ops take %.0f%% of the kernels' time, at %.0f%% of the limit. %s peaks at %sFLOP/s "
      "in %s and %sB/s.",
      100 * ns / std::max(kernel_ns, ns), 100 * least_ns / ns, first->gpu_model,
      Quantity(first->peak.flops), first->type, Quantity(first->peak.bytes));
}

std::string RateTable(const Summary& summary, size_t max_rows) {
  if (summary.rates.empty()) return "";
  Table table({{.title = "op", .align = kLeft, .max_width = 34},
               {.title = "inputs", .align = kLeft, .optional = true, .max_width = 36},
               Optional("type", kLeft),
               {summary.rates.front().on_gpu ? "on GPU" : "total"},
               {"FLOP/s"},
               Optional("B/s"),
               Optional("of limit", kLeft)});
  for (const RateRow& row : First(summary.rates, max_rows)) {
    const std::optional<double> share = row.ShareOfLimit();
    table.AddRow({std::string(absl::StripPrefix(row.op, "aten::_scaled_dot_product_")),
                  ListDimensions(row), row.type, FormatDuration(row.ns),
                  Quantity(row.PerSecond(row.flops)),
                  row.bytes > 0 ? Quantity(row.PerSecond(row.bytes)) : "",
                  share ? absl::StrFormat("%3.0f%% %s", 100 * *share,
                                          row.is_memory_bound() ? "memory" : "compute")
                        : ""});
  }
  const std::string sentence = ToTerminalText(DescribeRates(summary));
  return absl::StrCat(table.ToString(), More(summary.rates.size(), max_rows), sentence,
                      sentence.empty() ? "" : "\n");
}

std::string BandwidthTable(const Summary& summary, size_t max_rows) {
  if (summary.bandwidths.empty()) return "";
  Table table({{.title = "collective", .align = kLeft, .max_width = 40},
               {"members"},
               {"count"},
               {"mean size"},
               {"transfer"},
               {"bus B/s"}});
  for (const BandwidthRow& row : First(summary.bandwidths, max_rows)) {
    table.AddRow({row.name, FormatCount(row.members), FormatCount(row.count),
                  FormatBytes(static_cast<uint64_t>(row.bytes / static_cast<double>(row.count))),
                  FormatDuration(row.ns), Quantity(row.bus_bytes_per_second())});
  }
  return table.ToString() + More(summary.bandwidths.size(), max_rows);
}

}  // namespace profctl::analysis
