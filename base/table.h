// Lines up text in columns for a terminal. Cells may hold any bytes.

#ifndef PROFCTL_BASE_TABLE_H_
#define PROFCTL_BASE_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace profctl {

class Table {
 public:
  enum class Align : uint8_t { kLeft, kRight };

  struct Column {
    std::string_view title;
    Align align = Align::kRight;
    bool optional = false;  // Left out if all of its cells are blank.
    size_t max_width = 80;
    size_t min_width = 0;
    // A cell that is wider than max_width stays whole, and pushes the rest of its row to the right.
    bool overflows = false;
  };

  explicit Table(std::vector<Column> columns);

  // Cells that are missing at the end are blank. One that is too long is shortened, unless its
  // column overflows.
  void AddRow(const std::vector<std::string>& cells);

  std::string ToString() const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace profctl

#endif  // PROFCTL_BASE_TABLE_H_
