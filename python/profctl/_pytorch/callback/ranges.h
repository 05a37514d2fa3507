// The callbacks for user scopes: one for record_function's ranges, and one for c10d's.

#ifndef PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_RANGES_H_
#define PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_RANGES_H_

#include <ATen/record_function.h>

#include <memory>
#include <string>
#include <vector>

#include "agent/bridge/bridge.h"
#include "collectives.h"
#include "operators.h"
#include "shapes.h"

namespace profctl::pytorch {

struct Range final : at::ObserverContext {
  profctl_internal_scope scope{};
};

// The arguments that describe the tensors of a range on a lane.
class RangeArgs {
 public:
  RangeArgs(const at::RecordFunction& function, const Collective* collective) {
    if (profctl_is_recording(PROFCTL_KIND_PHASE | PROFCTL_KIND_SPAN) == 0) return;
    int64_t bytes = 0;
    ForEachTensor(function.inputs(), [&](const at::Tensor& tensor) {
      if (HasSizes(tensor)) bytes += tensor.numel() * static_cast<int64_t>(tensor.itemsize());
      if (profctl_is_recording(PROFCTL_KIND_SHAPES) != 0 && shapes_.size() < kMaxShapes) {
        shapes_.push_back(TensorText(tensor));
      }
    });
    if (collective != nullptr) {
      Add("group_size", PROFCTL_ARG_INT).value.int_value = collective->group_size;
      Add("bytes", PROFCTL_ARG_INT).value.int_value = bytes;
      Add("queued_ns", PROFCTL_ARG_INT).value.int_value = profctl_now() - collective->asked_ns;
      if (collective->overlaps) Add("async", PROFCTL_ARG_BOOL).value.uint_value = 1;
    }
    for (const std::string& shape : shapes_) {
      Add("input", PROFCTL_ARG_TEXT).value.text_value = {shape.data(), shape.size()};
    }
  }

  const profctl_arg* data() const { return args_; }
  size_t size() const { return size_; }

 private:
  static constexpr size_t kMaxShapes = 4;

  profctl_arg& Add(const char* key, uint32_t type) {
    return args_[size_++] = {profctl_text_of(key), type, {}};
  }

  std::vector<std::string> shapes_;
  profctl_arg args_[4 + kMaxShapes] = {};
  size_t size_ = 0;
};

inline profctl_internal_scope BeginOnLane(const at::RecordFunction& function,
                                          Collective* collective) {
  const profctl_text name = profctl_text_of(function.name());
  const RangeArgs args(function, collective);
  if (collective == nullptr) {
    return profctl_internal_span_begin(PROFCTL_ON_LANE, PROFCTL_KIND_SPAN, name, args.data(),
                                       args.size());
  }
  const profctl_internal_collective fields{name,
                                           {collective->group.data(), collective->group.size()},
                                           collective->next_sequence++,
                                           collective->direction,
                                           collective->peer,
                                           args.data(),
                                           args.size()};
  return profctl_internal_collective_begin(PROFCTL_ON_LANE, &fields);
}

inline std::unique_ptr<at::ObserverContext> BeginCollective(const at::RecordFunction& function) {
  Collective* collective = function.isAsync() ? CurrentCollective() : nullptr;
  if (collective == nullptr) return nullptr;
  auto range = std::make_unique<Range>();
  Quietly([&] { range->scope = BeginOnLane(function, collective); });
  return range;
}

inline std::unique_ptr<at::ObserverContext> BeginRange(const at::RecordFunction& function) {
  const bool is_collective = function.isAsync() && CurrentCollective() != nullptr;
  if (is_collective || profctl_is_recording(PROFCTL_KIND_SPAN) == 0) return nullptr;
  auto range = std::make_unique<Range>();
  if (function.isAsync()) {
    Quietly([&] { range->scope = BeginOnLane(function, nullptr); });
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
