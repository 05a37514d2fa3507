// The arithmetic and the memory traffic of PyTorch's matrix products, convolutions and attention,
// from the shapes of their tensors.

#ifndef PROFCTL_TRACE_STATS_OP_COST_H_
#define PROFCTL_TRACE_STATS_OP_COST_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "trace/stats/op_detail.h"

namespace profctl::trace {

struct OpCost {
  double flops = 0;  // Two for each multiply-add, with no mask.
  double bytes = 0;  // If each tensor is read or written once.
  // The share of `flops` that a causal mask leaves.
  double unmasked = 1;
  std::string_view type;  // Of the operands.
};

bool HasCost(std::string_view op);

// `scalars` is the text of kScalarsArg. The result is absent where the inputs do not say enough.
std::optional<OpCost> CostOf(std::string_view op, std::span<const Tensor> inputs,
                             std::string_view scalars);

// Of a type as Python or c10::ScalarType spells it. 0 for any other.
int64_t BytesOfElement(std::string_view type);

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_STATS_OP_COST_H_
