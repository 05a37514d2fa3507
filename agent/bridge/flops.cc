#include <new>
#include <span>
#include <vector>

#include "agent/bridge/bridge.h"
#include "agent/record/event_record.h"
#include "trace/stats/op_cost.h"

bool profctl_internal_has_cost(profctl_text op) noexcept {
  return profctl::trace::HasCost(profctl::agent::View(op));
}

uint64_t profctl_internal_count_flops(profctl_text op, const profctl_text* tensors, size_t count,
                                      profctl_text scalars) noexcept try {
  using profctl::agent::View;
  using profctl::trace::OpCost;
  using profctl::trace::Tensor;
  std::vector<Tensor> inputs;
  for (const profctl_text text : std::span(tensors, count)) {
    inputs.push_back(profctl::trace::ParseTensor(View(text)).value_or(Tensor()));
  }
  return static_cast<uint64_t>(CostOf(View(op), inputs, View(scalars)).value_or(OpCost()).flops);
} catch (const std::bad_alloc&) {
  return 0;
}
