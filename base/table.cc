#include "base/table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/text.h"

namespace profctl {
namespace {

bool StartsCharacter(char byte) { return (byte & 0xc0) != 0x80; }

size_t Width(std::string_view text) { return std::ranges::count_if(text, StartsCharacter); }

std::string Shorten(std::string text, size_t max_width) {
  constexpr std::string_view kEllipsis = "...";
  if (Width(text) <= max_width) return text;
  size_t end = 0;
  for (size_t width = 0; width < max_width - kEllipsis.size(); ++width) {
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
  std::vector<std::string>& row = rows_.emplace_back(columns_.size());
  for (size_t i = 0; i < std::min(cells.size(), row.size()); ++i) {
    row[i] = ToTerminalText(cells[i]);
    if (!columns_[i].overflows) row[i] = Shorten(std::move(row[i]), columns_[i].max_width);
  }
}

std::string Table::ToString() const {
  std::vector<size_t> widths(columns_.size());
  for (const std::vector<std::string>& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::vector<bool> shown(columns_.size());
  for (size_t i = 0; i < columns_.size(); ++i) {
    widths[i] = std::clamp(widths[i], columns_[i].min_width, columns_[i].max_width);
    shown[i] =
        !columns_[i].optional || std::any_of(rows_.begin() + 1, rows_.end(),
                                             [i](const auto& row) { return !row[i].empty(); });
  }
  std::string text;
  for (const std::vector<std::string>& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      if (!shown[i]) continue;
      const std::string padding(widths[i] - std::min(widths[i], Width(row[i])), ' ');
      line += columns_[i].align == Align::kLeft ? row[i] + padding : padding + row[i];
      line += "  ";
    }
    text.append(absl::StripTrailingAsciiWhitespace(line)).append("\n");
  }
  return text;
}

}  // namespace profctl
