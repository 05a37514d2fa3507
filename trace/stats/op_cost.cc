#include "trace/stats/op_cost.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace profctl::trace {
namespace {

// An operator's arguments, from its first operand on. A size that is missing or unknown is NaN, and
// so is all that is computed from it.
class Operands {
 public:
  Operands(std::span<const Tensor> tensors, std::string_view scalars) : tensors_(tensors) {
    size_t index = 0;
    for (const std::string_view part : absl::StrSplit(scalars, '"')) {
      if (index++ % 2 == 1) scalars_.push_back(part);
    }
  }

  int64_t Rank(size_t tensor) const {
    const bool is_known = tensor < tensors_.size() && tensors_[tensor].dimensions;
    return is_known ? std::ssize(*tensors_[tensor].dimensions) : -1;
  }
  // A negative axis counts from the end.
  double Size(size_t tensor, int64_t axis) const {
    if (axis < 0) axis += Rank(tensor);
    if (axis < 0 || axis >= Rank(tensor)) return NAN;
    const int64_t size = tensors_[tensor].dimensions->at(axis);
    return size >= 0 ? static_cast<double>(size) : NAN;
  }
  double Elements(size_t tensor) const {
    double count = Rank(tensor) >= 0 ? 1 : NAN;
    for (int64_t axis = 0; axis < Rank(tensor); ++axis) count *= Size(tensor, axis);
    return count;
  }

  // An item of the list at `place` among all arguments, where one may stand for all. True is 1.
  double Option(size_t place, size_t item = 0) const {
    if (place >= scalars_.size()) return NAN;
    const std::vector<std::string_view> items =
        absl::StrSplit(scalars_[place], absl::ByAnyChar("[], "), absl::SkipEmpty());
    if (items.size() == 1) item = 0;
    if (item >= items.size()) return NAN;
    if (double number = 0; absl::SimpleAtod(items[item], &number)) return number;
    return items[item] == "True" ? 1 : 0;
  }

  // In every attention operator, is_causal is the first truth value after dropout_p.
  bool IsCausal() const {
    const auto dropout = std::ranges::find_if(
        scalars_, [](std::string_view text) { return absl::StrContains(text, '.'); });
    const auto causal = std::find_if(dropout, scalars_.end(), [](std::string_view text) {
      return text == "True" || text == "False";
    });
    return causal != scalars_.end() && *causal == "True";
  }

 private:
  std::span<const Tensor> tensors_;
  std::vector<std::string_view> scalars_;
};

// The functions below give elements in place of bytes.

// The second operand may be a vector.
OpCost Product(const Operands& in) {
  const double columns = in.Rank(1) > 1 ? in.Size(1, -1) : 1;
  return {2 * in.Elements(0) * columns,
          in.Elements(0) + in.Elements(1) + (in.Elements(0) / in.Size(0, -1) * columns)};
}

// Each weight is used once at each place in the batch of the output, or of the input if transposed.
// The arguments are input, weight, bias, stride, padding, dilation and transposed.
OpCost Convolution(const Operands& in) {
  const bool is_transposed = in.Option(6) == 1;
  double places = in.Size(0, 0);
  for (int64_t axis = 2; axis < in.Rank(1); ++axis) {
    const double stride = in.Option(3, axis - 2);
    const double reach = (in.Option(5, axis - 2) * (in.Size(1, axis) - 1)) + 1;
    const double room = 2 * in.Option(4, axis - 2);
    places *= is_transposed ? ((in.Size(0, axis) - 1) * stride) + reach - room
                            : std::floor((in.Size(0, axis) + room - reach) / stride) + 1;
  }
  const double channels = is_transposed ? in.Size(1, 1) * in.Option(8) : in.Size(1, 0);
  return {2 * in.Elements(1) * (is_transposed ? in.Elements(0) / in.Size(0, 1) : places),
          in.Elements(0) + in.Elements(1) + (places * channels)};
}

// The tensors are grad_output, input and weight. Argument 7 says whether it is transposed, and 10
// which gradients are wanted.
OpCost ConvolutionBackward(const Operands& in) {
  const size_t batch = in.Option(7) == 1 ? 1 : 0;
  const double gradients = in.Option(10, 0) + in.Option(10, 1);
  return {2 * in.Elements(2) * in.Elements(batch) / in.Size(batch, 1) * gradients,
          in.Elements(0) + ((in.Elements(1) + in.Elements(2)) * gradients)};
}

// The tensors are the query, the key and the value.
OpCost Attention(const Operands& in, int products_of_keys, int products_of_values, int passes) {
  const double queries = in.Elements(0) / in.Size(0, -1);
  const double width = (products_of_keys * in.Size(0, -1)) + (products_of_values * in.Size(2, -1));
  // Where their numbers differ, backends disagree on which corner the mask starts from.
  const bool is_halved = in.IsCausal() && in.Size(0, -2) == in.Size(1, -2);
  return {2 * queries * in.Size(1, -2) * width,
          passes * (in.Elements(0) + in.Elements(1) + in.Elements(2) + (queries * in.Size(2, -1))),
          is_halved ? 0.5 : 1};
}

OpCost AttentionForward(const Operands& in) { return Attention(in, 1, 1, 1); }

// It computes the scores again, and then four gradients.
OpCost AttentionBackward(const Operands& in) { return Attention(in, 3, 2, 2); }

struct Formula {
  std::string_view op;
  size_t first_operand;  // Among its tensors.
  OpCost (*count)(const Operands& in);
};
constexpr Formula kFormulas[] = {
    {"aten::mm", 0, Product},
    {"aten::bmm", 0, Product},
    {"aten::mv", 0, Product},
    {"aten::dot", 0, Product},
    {"aten::_scaled_mm", 0, Product},
    {"aten::addmm", 1, Product},
    {"aten::_addmm_activation", 1, Product},
    {"aten::addmm_", 1, Product},
    {"aten::addmv", 1, Product},
    {"aten::addmv_", 1, Product},
    {"aten::addbmm", 1, Product},
    {"aten::addbmm_", 1, Product},
    {"aten::baddbmm", 1, Product},
    {"aten::baddbmm_", 1, Product},
    {"aten::convolution", 0, Convolution},
    {"aten::convolution_backward", 0, ConvolutionBackward},
    {"aten::_scaled_dot_product_flash_attention_for_cpu", 0, AttentionForward},
    {"aten::_scaled_dot_product_flash_attention", 0, AttentionForward},
    {"aten::_scaled_dot_product_efficient_attention", 0, AttentionForward},
    {"aten::_scaled_dot_product_cudnn_attention", 0, AttentionForward},
    {"aten::_scaled_dot_product_flash_attention_for_cpu_backward", 1, AttentionBackward},
    {"aten::_scaled_dot_product_flash_attention_backward", 1, AttentionBackward},
    {"aten::_scaled_dot_product_efficient_attention_backward", 1, AttentionBackward},
    {"aten::_scaled_dot_product_cudnn_attention_backward", 1, AttentionBackward},
};

const Formula* FindFormula(std::string_view op) {
  const auto* const found = std::ranges::find(kFormulas, op, &Formula::op);
  return found != std::end(kFormulas) ? found : nullptr;
}

}  // namespace

bool HasCost(std::string_view op) { return FindFormula(op) != nullptr; }

std::optional<OpCost> CostOf(std::string_view op, std::span<const Tensor> inputs,
                             std::string_view scalars) {
  const Formula* formula = FindFormula(op);
  if (formula == nullptr || formula->first_operand >= inputs.size()) return std::nullopt;
  inputs = inputs.subspan(formula->first_operand);
  OpCost cost = formula->count(Operands(inputs, scalars));
  cost.type = inputs.front().type;
  cost.bytes *= static_cast<double>(BytesOfElement(cost.type));
  constexpr double kMost = 0x1p63;
  if (!(cost.flops > 0 && cost.flops < kMost && cost.bytes >= 0 && cost.bytes < kMost)) {
    return std::nullopt;
  }
  return cost;
}

int64_t BytesOfElement(std::string_view type) {
  // The first that the type begins with counts.
  constexpr std::pair<std::string_view, int64_t> kSizes[] = {
      {"float8", 1},   {"float16", 2}, {"float64", 8}, {"float4", 1},    {"float", 4},
      {"bfloat16", 2}, {"half", 2},    {"double", 8},  {"long", 8},      {"short", 2},
      {"int8", 1},     {"int16", 2},   {"int64", 8},   {"int", 4},       {"uint8", 1},
      {"byte", 1},     {"char", 1},    {"bool", 1},    {"complex64", 8}, {"complex128", 16},
  };
  for (const auto& [start, bytes] : kSizes) {
    if (absl::StartsWithIgnoreCase(type, start)) return bytes;
  }
  return 0;
}

}  // namespace profctl::trace
