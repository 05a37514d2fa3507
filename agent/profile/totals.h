// Adds up a profile's events by domain and name, and writes the result as Dumps gives it. Memory is
// capped, whatever the number of names. Not thread-safe.

#ifndef PROFCTL_AGENT_PROFILE_TOTALS_H_
#define PROFCTL_AGENT_PROFILE_TOTALS_H_

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/status/statusor.h"
#include "trace/model/event.h"

namespace profctl::profile {

struct TotalsLayout {
  std::string_view format = "table";
  std::string_view sort_by = "total";
  bool ascending = false;
};

class Totals {
 public:
  // What a row's values are.
  enum class Measure : uint8_t { kTime, kMemory, kCounter, kMarker };

  struct Row {
    uint64_t count = 0;
    double total = 0;
    double min = std::numeric_limits<double>::infinity();
    double max = -std::numeric_limits<double>::infinity();
  };

  void Add(const trace::EventBatch& batch);

  // Fails, naming the field, for a layout that it does not know.
  absl::StatusOr<std::string> Write(const TotalsLayout& layout,
                                    std::span<const std::string> losses) const;

 private:
  Row& Find(Measure measure, std::string_view domain, std::string_view name);

  std::map<std::tuple<Measure, std::string, std::string>, Row, std::less<>> rows_;
  size_t bytes_ = 0;
};

}  // namespace profctl::profile

#endif  // PROFCTL_AGENT_PROFILE_TOTALS_H_
