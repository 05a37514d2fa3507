// Records the ranges of Python's record_function with no global callback, which would cost every
// autograd node something. That is for the flight recorder, which is always on.

#ifndef PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_PYTHON_RANGES_H_
#define PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_PYTHON_RANGES_H_

#include <ATen/record_function.h>
#include <torch/library.h>

#include <atomic>
#include <memory>
#include <optional>

#include "ranges.h"

namespace profctl::pytorch {

// Intercepts the operator that begins a range. A range keeps the callbacks that it began with.
class PythonRanges final : public c10::OperatorKernel {
 public:
  // The first switch on registers the kernel, which is never removed.
  static void Switch(bool on) {
    if (on && !is_added) {
      static auto& library =
          *new torch::Library(torch::Library::IMPL, "profiler", kKey, __FILE__, __LINE__);
      library.impl("_record_function_enter_new",
                   torch::CppFunction::makeFromBoxedFunctor(std::make_unique<PythonRanges>()));
      is_added = true;
    }
    is_on = on;
  }

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  c10::Stack* stack) const {
    static const auto kCallback =
        at::RecordFunctionCallback(BeginRange, EndRange).scopes({at::RecordScope::USER_SCOPE});
    std::optional<ThreadCallback> subscribed;
    if (is_on) subscribed.emplace(kCallback);
    op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kKey), stack);
  }

 private:
  // Every call passes this key.
  static constexpr c10::DispatchKey kKey = c10::DispatchKey::BackendSelect;

  static inline std::atomic<bool> is_on = false;
  static inline bool is_added = false;
};

}  // namespace profctl::pytorch

#endif  // PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_PYTHON_RANGES_H_
