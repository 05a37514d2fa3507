// The terminal's text and Markdown, which say the same.

#include <algorithm>
#include <cmath>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/regression/formats.h"
#include "base/table.h"
#include "base/text.h"

namespace profctl::analysis {
namespace {

using Row = std::vector<std::string>;

constexpr std::string_view kHeadlines[] = {"Passed", "Inconclusive", "Could not be checked",
                                           "Failed"};
constexpr std::string_view kDiffHeadline = "Changes";

std::string_view OutcomeName(Outcome outcome) {
  return kOutcomeNames[static_cast<size_t>(outcome)];
}

std::string DescribeInput(const GateResult::Input& input) {
  if (input.steps == 0) return input.path;
  return absl::StrCat(input.path, " (", input.steps, input.steps == 1 ? " step" : " steps", " on ",
                      input.workers, input.workers == 1 ? " worker)" : " workers)");
}

std::string Headline(const GateResult& result) {
  std::string line = absl::StrCat(
      result.is_check ? kHeadlines[static_cast<size_t>(result.outcome())] : kDiffHeadline, ": ",
      DescribeInput(result.run));
  if (result.baselines.size() == 1) {
    absl::StrAppend(&line, " against ", DescribeInput(result.baselines[0]));
  } else if (!result.baselines.empty()) {
    absl::StrAppend(&line, " against ", result.baselines.size(), " baselines");
  }
  return line;
}

std::string FormatBytesChange(double bytes) {
  return absl::StrCat(Whole(bytes) < 0 ? "-" : "+", FormatBytes(Whole(std::abs(bytes))));
}

Row ChangeRow(std::string name, const Change& change, bool is_time = true) {
  const auto amount = [is_time](double value) {
    return is_time ? FormatDuration(Whole(value)) : FormatBytes(Whole(value));
  };
  const auto signed_amount = is_time ? FormatDurationChange : FormatBytesChange;
  Row row = {std::move(name), amount(change.base), amount(change.now),
             signed_amount(change.difference()),
             change.base > 0 ? FormatShareChange(change.difference() / change.base) : ""};
  row.push_back(change.interval ? absl::StrCat(signed_amount(change.interval->low), " to ",
                                               signed_amount(change.interval->high))
                                : "");
  const bool grew = change.difference() > 0;
  row.emplace_back(change.beyond_noise() ? (grew ? "more" : "less") : "");
  return row;
}

struct ChangeTable {
  std::string_view title;
  std::vector<Row> rows;

  std::vector<Table::Column> Columns() const {
    return {{title, Table::Align::kLeft},
            {"base"},
            {"new"},
            {"change"},
            {"%"},
            {"99% interval"},
            {"beyond noise", Table::Align::kLeft}};
  }
};

std::vector<ChangeTable> Tables(const GateResult& result, size_t top) {
  if (!result.comparison) return {};
  const Comparison& comparison = *result.comparison;
  ChangeTable whole{"per step",
                    {ChangeRow("step time", comparison.step_ns),
                     ChangeRow("between steps", comparison.between_ns)}};
  if (comparison.memory_bytes) {
    whole.rows.push_back(ChangeRow("memory peak", *comparison.memory_bytes, /*is_time=*/false));
  }
  ChangeTable ops{"self time per step"};
  for (const OpChange& op : std::span(comparison.ops).first(std::min(top, comparison.ops.size()))) {
    ops.rows.push_back(
        ChangeRow(absl::StrCat(op.name, op.collective ? " (with waiting)" : ""), op.self_ns));
  }
  return {std::move(whole), std::move(ops)};
}

std::vector<std::string> ClosingLines(const GateResult& result, size_t top) {
  std::vector<std::string> lines;
  if (result.comparison) {
    const Comparison& comparison = *result.comparison;
    if (comparison.ops.size() > top) {
      lines.push_back(absl::StrCat("Ops with smaller changes: ", comparison.ops.size() - top,
                                   ". --top lists more."));
    }
    if (!result.is_check && !comparison.culprits.empty()) {
      lines.push_back(
          absl::StrCat("Responsible for the longer step: ", ListCulprits(comparison.culprits)));
    }
  }
  for (const std::string& note : result.notes) lines.push_back(absl::StrCat("Note: ", note));
  return lines;
}

// Escapes all that could be markup, or become a link, a mention or an emoji.
std::string MarkdownText(std::string_view bytes) {
  const std::string text = ToTerminalText(bytes);
  std::string escaped;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const char next = text[i + 1];
    const bool plain = absl::StrContains(" ,;%+-=/'\"()?", c) || (c == ':' && next == ' ') ||
                       (c == '.' && !absl::ascii_isalpha(next));
    if (absl::ascii_ispunct(c) && !plain) escaped += '\\';
    escaped += c;
    // Forges find mentions and references after they have undone the escapes.
    if (c == '@' || c == '#') escaped += "&#8203;";
  }
  return escaped;
}

std::string MarkdownRow(const Row& cells) {
  std::string line = "|";
  for (const std::string& cell : cells) absl::StrAppend(&line, " ", MarkdownText(cell), " |");
  return line + "\n";
}

}  // namespace

std::string GateText(const GateResult& result, size_t top) {
  std::string text = ToTerminalText(Headline(result)) + "\n";
  for (const CheckResult& check : result.checks) {
    const std::string line =
        absl::StrCat("  ", OutcomeName(check.outcome), ", ", check.name, ": ", check.message);
    absl::StrAppend(&text, ToTerminalText(line), "\n");
  }
  for (const ChangeTable& changes : Tables(result, top)) {
    Table table(changes.Columns());
    for (const Row& row : changes.rows) table.AddRow(row);
    absl::StrAppend(&text, "\n", table.ToString());
  }
  const std::vector<std::string> lines = ClosingLines(result, top);
  if (!lines.empty()) text += "\n";
  for (const std::string& line : lines) absl::StrAppend(&text, ToTerminalText(line), "\n");
  return text;
}

bool IsGateMarkdown(std::string_view leading) {
  const auto begins = [leading](std::string_view headline) {
    return leading.starts_with(absl::StrCat("### ", headline, ": "));
  };
  return begins(kDiffHeadline) || std::ranges::any_of(kHeadlines, begins);
}

std::string GateMarkdown(const GateResult& result, size_t top) {
  std::string text = absl::StrCat("### ", MarkdownText(Headline(result)), "\n");
  if (!result.checks.empty()) text += "\n| check | outcome | detail |\n|---|---|---|\n";
  for (const CheckResult& check : result.checks) {
    text += MarkdownRow({check.name, std::string(OutcomeName(check.outcome)), check.message});
  }
  for (const ChangeTable& changes : Tables(result, top)) {
    Row titles;
    std::string rule = "|";
    for (const Table::Column& column : changes.Columns()) {
      titles.emplace_back(column.title);
      rule += column.align == Table::Align::kLeft ? "---|" : "--:|";
    }
    absl::StrAppend(&text, "\n", MarkdownRow(titles), rule, "\n");
    for (const Row& row : changes.rows) text += MarkdownRow(row);
  }
  for (const std::string& line : ClosingLines(result, top)) {
    absl::StrAppend(&text, "\n", MarkdownText(line), "\n");
  }
  return text;
}

}  // namespace profctl::analysis
