// Bounds the names that a summary keeps, and keeps one worker from taking the room of the others.
// A name that does not fit becomes OpStats::kOtherNames, so its events still count.
//
//   const EventBatch& batch = budget.Fit(read);
//
// Not thread-safe.

#ifndef PROFCTL_ANALYSIS_SUMMARY_NAME_BUDGET_H_
#define PROFCTL_ANALYSIS_SUMMARY_NAME_BUDGET_H_

#include <cstddef>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "trace/model/event.h"

namespace profctl::analysis {

class NameBudget {
 public:
  explicit NameBudget(size_t workers) : spans_(workers), functions_(workers) {}

  // Returns `batch` itself, or a copy that is valid until the next call.
  const trace::EventBatch& Fit(const trace::EventBatch& batch);

  // The workers of which a name did not fit, in order.
  std::vector<size_t> Exceeded() const;

 private:
  // A name is charged to the first worker that has it.
  class Table {
   public:
    explicit Table(size_t workers) : uses_(workers) {}

    bool Admit(size_t worker, std::string_view name);
    bool Exceeded(size_t worker) const { return uses_[worker].exceeded; }
    size_t workers() const { return uses_.size(); }

   private:
    struct Use {
      size_t names = 0;
      size_t bytes = 0;
      bool exceeded = false;
    };

    absl::flat_hash_set<size_t> hashes_;
    size_t bytes_ = 0;
    std::vector<Use> uses_;
  };

  bool Admit(size_t worker, const trace::Name& name);

  Table spans_;
  Table functions_;
  trace::EventBatch fitted_;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_NAME_BUDGET_H_
