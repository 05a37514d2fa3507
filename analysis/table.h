// Lines up text in columns for a terminal. Cells may hold any bytes.

#ifndef PROFCTL_ANALYSIS_TABLE_H_
#define PROFCTL_ANALYSIS_TABLE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace profctl::analysis {

class Table {
 public:
  enum class Align : uint8_t { kLeft, kRight };

  struct Column {
    std::string_view title;
    Align align = Align::kRight;
  };

  explicit Table(std::vector<Column> columns);

  // Cells that are missing at the end are blank. A very long one is shortened.
  void AddRow(const std::vector<std::string>& cells);

  std::string ToString() const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_TABLE_H_
