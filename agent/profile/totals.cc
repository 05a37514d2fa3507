#include "agent/profile/totals.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "agent/profile/domain.h"
#include "base/json_writer.h"
#include "base/table.h"
#include "base/text.h"

namespace profctl::profile {
namespace {

using Measure = Totals::Measure;
using Row = Totals::Row;
using trace::Kind;

// Past this, new names share one row.
constexpr size_t kMaxBytes = 8 << 20;
constexpr size_t kRowBytes = 160;
constexpr std::string_view kOther = "[other]";
// A longer name pushes its own numbers to the right, and not everyone's.
constexpr size_t kMaxNameWidth = 60;
constexpr size_t kNumberWidth = 14;

struct Column {
  std::string_view sort_key;
  std::string_view json_key;
  double (*read)(const Row& row);
};
constexpr Column kColumns[] = {
    {"count", "Count", [](const Row& row) { return static_cast<double>(row.count); }},
    {"total", "Total", [](const Row& row) { return row.total; }},
    {"min", "Min", [](const Row& row) { return row.min; }},
    {"max", "Max", [](const Row& row) { return row.max; }},
    {"avg", "Avg", [](const Row& row) { return row.total / static_cast<double>(row.count); }},
};
constexpr size_t kCountColumn = 0;
constexpr size_t kMaxColumn = 3;

// In the order of Measure.
struct Section {
  std::string_view json_key;
  double unit;
  std::string_view headings[std::size(kColumns)];  // Empty for a column that it lacks.
};
constexpr Section kSections[] = {
    {"Time", 1e6, {"Total Count", "Time (ms)", "Min Time (ms)", "Max Time (ms)", "Avg Time (ms)"}},
    {"Memory", 1e3, {"Total Count", "", "Min Use (kB)", "Max Use (kB)", "Avg Use (kB)"}},
    {"Counter", 1, {"Total Count", "", "Min Value", "Max Value", "Avg Value"}},
    {"Marker", 1, {"Total Count"}},
};

struct DomainRows {
  const Section* section;
  std::string_view domain;
  std::vector<std::pair<std::string_view, const Row*>> rows;
};

std::optional<std::pair<Measure, double>> MeasureOf(Kind kind, const trace::Event& event) {
  const auto integer = [&event](std::string_view key) {
    return static_cast<double>(event.args.Find<int64_t>(key).value_or(0));
  };
  switch (kind) {
    case Kind::kCounter:
    case Kind::kGpuCounter:
    case Kind::kProcessCounter: {
      const double value = event.args.Find<double>(trace::kValueArg).value_or(0);
      if (!std::isfinite(value)) return std::nullopt;
      return {{Measure::kCounter, value}};
    }
    case Kind::kMarker:
      return {{Measure::kMarker, 0}};
    case Kind::kAllocation:
      return {{Measure::kMemory, integer(trace::kInUseArg)}};
    case Kind::kSample:
      return {{Measure::kTime, integer(trace::kDurationArg)}};
    default:
      if (trace::IsInstant(kind)) return std::nullopt;
      return {{Measure::kTime, static_cast<double>(event.duration_ns())}};
  }
}

// A table that lacks the column is sorted by its maximum, or else by its count.
void Sort(DomainRows& table, size_t column, bool ascending) {
  const auto& headings = table.section->headings;
  if (headings[column].empty()) column = headings[kMaxColumn].empty() ? kCountColumn : kMaxColumn;
  std::ranges::stable_sort(table.rows, {}, [&](const auto& row) {
    return (ascending ? 1 : -1) * kColumns[column].read(*row.second);
  });
}

void AppendText(std::string& out, const DomainRows& table) {
  const Section& section = *table.section;
  std::vector<Table::Column> columns = {{.title = "Name",
                                         .align = Table::Align::kLeft,
                                         .max_width = kMaxNameWidth,
                                         .overflows = true}};
  for (const std::string_view heading : section.headings) {
    if (heading.empty()) continue;
    columns.push_back({.title = heading,
                       .max_width = kNumberWidth,
                       .min_width = kNumberWidth,
                       .overflows = true});
  }
  Table text(std::move(columns));
  for (const auto& [name, row] : table.rows) {
    std::vector<std::string> cells = {std::string(name), absl::StrCat(row->count)};
    for (size_t i = kCountColumn + 1; i < std::size(kColumns); ++i) {
      if (section.headings[i].empty()) continue;
      cells.push_back(absl::StrFormat("%.4f", kColumns[i].read(*row) / section.unit));
    }
    text.AddRow(cells);
  }
  absl::StrAppend(&out, out.empty() ? "" : "\n", ToTerminalText(table.domain), "\n",
                  text.ToString());
}

void WriteDomain(const DomainRows& table, JsonWriter& json) {
  json.Key(table.domain).BeginObject();
  for (const auto& [name, row] : table.rows) {
    json.Key(name).BeginObject().Field("Count", row->count);
    for (size_t i = kCountColumn + 1; i < std::size(kColumns); ++i) {
      if (table.section->headings[i].empty()) continue;
      json.Field(kColumns[i].json_key, kColumns[i].read(*row) / table.section->unit);
    }
    json.End();
  }
  json.End();
}

std::string AsText(std::span<const DomainRows> tables, std::span<const std::string> losses) {
  std::string out;
  for (const DomainRows& table : tables) AppendText(out, table);
  for (const std::string& loss : losses) {
    absl::StrAppend(&out, "\nMissing: ", ToTerminalText(loss), "\n");
  }
  return out;
}

std::string AsJson(std::span<const DomainRows> tables, std::span<const std::string> losses) {
  JsonWriter json;
  json.BeginObject();
  for (const Section& section : kSections) {
    json.Key(section.json_key).BeginObject();
    for (const DomainRows& table : tables) {
      if (table.section == &section) WriteDomain(table, json);
    }
    json.End();
  }
  json.Key("Unit").BeginObject().Field("Time", "ms").Field("Memory", "kB").End();
  return json.Field("Losses", losses).End().text() + "\n";
}

}  // namespace

Row& Totals::Find(Measure measure, std::string_view domain, std::string_view name) {
  if (const auto found = rows_.find(std::tuple(measure, domain, name)); found != rows_.end()) {
    return found->second;
  }
  if (bytes_ < kMaxBytes) {
    bytes_ += kRowBytes + domain.size() + name.size();
  } else {
    domain = name = kOther;
  }
  return rows_[{measure, std::string(domain), std::string(name)}];
}

void Totals::Add(const trace::EventBatch& batch) {
  // Only an argument can give one name two rows.
  std::vector<Row*> plain_rows(batch.names.size());
  for (const trace::Event& event : batch.events) {
    const trace::Name& name = batch.names[event.name];
    const std::optional<std::pair<Measure, double>> measured = MeasureOf(name.kind, event);
    if (!measured) continue;
    const auto [measure, value] = *measured;
    Row* row = event.args.empty() ? plain_rows[event.name] : nullptr;
    if (row == nullptr) {
      const DomainName found = FindDomain(name, event.args);
      row = &Find(measure, found.domain, found.name);
      if (event.args.empty()) plain_rows[event.name] = row;
    }
    *row = {row->count + 1, row->total + value, std::min(row->min, value),
            std::max(row->max, value)};
  }
}

absl::StatusOr<std::string> Totals::Write(const TotalsLayout& layout,
                                          std::span<const std::string> losses) const {
  if (layout.format != "table" && layout.format != "json") {
    return absl::InvalidArgumentError(
        absl::StrCat("format is '", ToTerminalText(layout.format), "', and must be table or json"));
  }
  const Column* column = std::ranges::find(kColumns, layout.sort_by, &Column::sort_key);
  if (column == std::end(kColumns)) {
    return absl::InvalidArgumentError(absl::StrCat("sort_by is '", ToTerminalText(layout.sort_by),
                                                   "', and must be total, avg, min, max or count"));
  }
  std::vector<DomainRows> tables;
  for (const auto& [key, row] : rows_) {
    const auto& [measure, domain, name] = key;
    const Section* section = &kSections[static_cast<size_t>(measure)];
    if (tables.empty() || tables.back().section != section || tables.back().domain != domain) {
      tables.push_back({section, domain});
    }
    tables.back().rows.emplace_back(name, &row);
  }
  for (DomainRows& table : tables) Sort(table, column - kColumns, layout.ascending);
  return layout.format == "json" ? AsJson(tables, losses) : AsText(tables, losses);
}

}  // namespace profctl::profile
