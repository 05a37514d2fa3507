// The callbacks for user scopes: one for record_function's ranges, and one for gloo's.

#ifndef PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_RANGES_H_
#define PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_RANGES_H_

#include <ATen/record_function.h>

#include <memory>

#include "agent/bridge/bridge.h"
#include "collectives.h"
#include "operators.h"

namespace profctl::pytorch {

struct Range final : at::ObserverContext {
  profctl_internal_scope scope{};
};

inline std::unique_ptr<at::ObserverContext> BeginCollective(const at::RecordFunction& function) {
  Collective* collective = function.isAsync() ? CurrentCollective() : nullptr;
  if (collective == nullptr) return nullptr;
  auto range = std::make_unique<Range>();
  Quietly([&] { range->scope = BeginEvent(*collective, function.name(), function.inputs()); });
  return range;
}

inline std::unique_ptr<at::ObserverContext> BeginRange(const at::RecordFunction& function) {
  const bool is_collective = function.isAsync() && CurrentCollective() != nullptr;
  if (is_collective || profctl_is_recording(PROFCTL_KIND_SPAN) == 0) return nullptr;
  auto range = std::make_unique<Range>();
  if (function.isAsync()) {
    Quietly([&] {
      const TensorArgs args(function.inputs(), nullptr);
      range->scope =
          profctl_internal_span_begin(PROFCTL_ON_LANE, PROFCTL_KIND_SPAN,
                                      profctl_text_of(function.name()), args.data(), args.size());
    });
  } else {
    range->scope = profctl_internal_span_begin(PROFCTL_ON_THREAD, PROFCTL_KIND_SPAN,
                                               profctl_text_of(function.name()), nullptr, 0);
  }
  return range;
}

inline void EndRange(const at::RecordFunction& /*function*/, at::ObserverContext* context) {
  if (context != nullptr) profctl_internal_end(&static_cast<Range*>(context)->scope);
}

}  // namespace profctl::pytorch

#endif  // PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_RANGES_H_
