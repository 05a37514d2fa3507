#include "analysis/table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "trace/text.h"

namespace profctl::analysis {
namespace {

constexpr size_t kMaxCellWidth = 80;

bool StartsCharacter(char byte) { return (byte & 0xc0) != 0x80; }

size_t Width(std::string_view text) { return std::ranges::count_if(text, StartsCharacter); }

std::string Shorten(std::string text) {
  constexpr std::string_view kEllipsis = "...";
  if (Width(text) <= kMaxCellWidth) return text;
  size_t end = 0;
  for (size_t width = 0; width < kMaxCellWidth - kEllipsis.size(); ++width) {
    for (++end; !StartsCharacter(text[end]);) ++end;
  }
  return text.replace(end, std::string::npos, kEllipsis);
}

}  // namespace

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)) {
  std::vector<std::string>& titles = rows_.emplace_back();
  for (const Column& column : columns_) titles.emplace_back(column.title);
}

void Table::AddRow(const std::vector<std::string>& cells) {
  std::vector<std::string>& row = rows_.emplace_back();
  for (const std::string& cell : cells) row.push_back(Shorten(trace::ToTerminalText(cell)));
  row.resize(columns_.size());
}

std::string Table::ToString() const {
  std::vector<size_t> widths(columns_.size());
  for (const std::vector<std::string>& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::string text;
  for (const std::vector<std::string>& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - Width(row[i]), ' ');
      line += columns_[i].align == Align::kLeft ? row[i] + padding : padding + row[i];
      line += "  ";
    }
    text.append(absl::StripTrailingAsciiWhitespace(line)).append("\n");
  }
  return text;
}

}  // namespace profctl::analysis
