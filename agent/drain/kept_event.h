// The name and arguments of a span that is still open. The drain keeps them after the buffer they
// came in has gone back to the pool, because each chunk repeats the spans open at its start.

#ifndef PROFCTL_AGENT_DRAIN_KEPT_EVENT_H_
#define PROFCTL_AGENT_DRAIN_KEPT_EVENT_H_

#include <cstddef>
#include <string>

#include "trace/model/event.h"

namespace profctl::agent {

// The bytes that large KeptEvents may still take.
struct KeptBudget {
  size_t bytes;
};

class KeptEvent {
 public:
  // A large event is truncated, and marked as such, if `may_be_large` is false or the budget is
  // spent. Steps and collectives with names of an ordinary length are never large.
  KeptEvent(const trace::Name& name, trace::Args args, KeptBudget& budget,
            bool may_be_large = true);
  KeptEvent(KeptEvent&& other) noexcept;
  KeptEvent& operator=(KeptEvent&& other) noexcept;
  ~KeptEvent() { budget_->bytes += charged_; }

  size_t size() const { return bytes_.size(); }
  trace::Name name() const { return {kind_, std::string_view(bytes_).substr(0, name_bytes_)}; }
  trace::Args args() const { return trace::Args(std::string_view(bytes_).substr(name_bytes_)); }

 private:
  std::string bytes_;
  KeptBudget* budget_;
  uint16_t charged_ = 0;
  uint16_t name_bytes_ = 0;
  trace::Kind kind_;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_DRAIN_KEPT_EVENT_H_
