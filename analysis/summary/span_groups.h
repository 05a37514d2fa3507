// Adds up spans by op, shape, module or rank: their times, their FLOPs, and the samples and
// allocations directly inside them. Memory grows with the number of groups. Not thread-safe.

#ifndef PROFCTL_ANALYSIS_SUMMARY_SPAN_GROUPS_H_
#define PROFCTL_ANALYSIS_SUMMARY_SPAN_GROUPS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "trace/model/event.h"
#include "trace/stats/op_stats.h"
#include "trace/stats/open_charges.h"

namespace profctl::analysis {

enum class GroupBy : uint8_t { kOp, kShape, kModule, kRank };
enum class SortBy : uint8_t { kTotal, kSelf, kMean, kMin, kMax, kCount };

// The words for them on the command line and in JSON, in the same order.
inline constexpr std::string_view kGroupByNames[] = {"op", "shape", "module", "rank"};
inline constexpr std::string_view kSortByNames[] = {"total", "self", "mean", "min", "max", "count"};

struct GroupRow {
  // Its name is the op's, or the module's, which is empty for spans that state none. A rank has no
  // name, and is its top_worker.
  trace::OpRow times;
  std::vector<std::string> shapes;  // The shapes of the inputs.
  std::optional<uint64_t> flops;
  std::optional<double> flops_per_second;  // Over the whole spans that state FLOPs.
  int64_t allocated_bytes = 0;
  uint64_t samples = 0;
};

class SpanGroups {
 public:
  explicit SpanGroups(GroupBy by) : by_(by) {}

  void Add(const trace::EventBatch& batch);

  // The largest first.
  std::vector<GroupRow> Rows(SortBy sort) const;

 private:
  struct Charge {
    int64_t allocated_bytes = 0;
    uint64_t samples = 0;

    static Charge Of(trace::Kind kind, const trace::Event& instant);
    void Add(const Charge& other);
  };
  // What times_ does not keep.
  struct Group {
    std::string name;
    std::vector<std::string> shapes;
    Charge charge;
    std::optional<uint64_t> flops;
    double timed_flops = 0;
    double timed_ns = 0;

    void AddFlops(const trace::Event& span, uint64_t count);
  };
  using Groups = absl::node_hash_map<std::string, Group>;

  void AddByOp(const trace::EventBatch& batch);
  void AddRenamed(const trace::EventBatch& batch);
  Groups::value_type& GroupOf(const trace::EventBatch& batch, const trace::Event& span);

  GroupBy by_;
  trace::OpStats times_;  // Its names are the keys of groups_.
  Groups groups_;         // When grouping by op, it holds only the ops that have more than times.
  trace::OpenCharges<Charge> open_;
  trace::EventBatch renamed_;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_SPAN_GROUPS_H_
