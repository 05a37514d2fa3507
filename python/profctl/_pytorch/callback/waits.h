// Records a thread's wait for collectives.

#ifndef PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_WAITS_H_
#define PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_WAITS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "agent/bridge/bridge.h"
#include "collectives.h"

namespace profctl::pytorch {

// Empty if the collectives are unknown.
using Awaited = std::vector<std::shared_ptr<Collective>>;

inline bool RecordsWaits() { return profctl_is_recording(PROFCTL_KIND_PHASE) != 0; }
inline bool TimesWaits() { return RecordsWaits() || profctl_internal_keeps_summaries(); }

// A wait that lasts as long as this object. Collectives that do not fit in one event are named by
// further ones, which follow at once.
class Wait {
 public:
  Wait(const char* name, const Awaited& awaited) : name_(name) {
    if (!RecordsWaits()) {
      // The step's summary needs only the group.
      const profctl_internal_awaited first =
          awaited.empty() ? profctl_internal_awaited() : Name(*awaited.front(), 0);
      scope_ = profctl_internal_collective_wait_begin(profctl_text_of(name), &first,
                                                      awaited.empty() ? 0 : 1);
      return;
    }
    kept_ = awaited;
    for (const auto& each : kept_) {
      for (int64_t i = 0; i < each->count; ++i) named_.push_back(Name(*each, i));
    }
    scope_ = Begin(0);
  }
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;

  ~Wait() {
    profctl_internal_end(&scope_);
    for (size_t first = PROFCTL_INTERNAL_MAX_AWAITED; first < named_.size();
         first += PROFCTL_INTERNAL_MAX_AWAITED) {
      const profctl_internal_scope further = Begin(first);
      profctl_internal_end(&further);
    }
  }

 private:
  static profctl_internal_awaited Name(const Collective& collective, int64_t index) {
    return {{collective.group.data(), collective.group.size()},
            collective.first_sequence + index,
            collective.direction,
            collective.peer};
  }

  profctl_internal_scope Begin(size_t first) const {
    return profctl_internal_collective_wait_begin(profctl_text_of(name_), named_.data() + first,
                                                  named_.size() - first);
  }

  const char* name_;
  Awaited kept_;  // `named_` points into these.
  std::vector<profctl_internal_awaited> named_;
  profctl_internal_scope scope_{};
};

}  // namespace profctl::pytorch

#endif  // PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_WAITS_H_
