// Counts the floating-point operations of matrix products, convolutions and attention, two for each
// multiply-add.

#ifndef PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_FLOPS_H_
#define PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_FLOPS_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <cstdint>
#include <string_view>
#include <unordered_map>

#include "shapes.h"

namespace profctl::pytorch {

// Each function below throws for inputs on which the operator will do no arithmetic.

inline const at::Tensor& TensorAt(Values inputs, size_t index) {
  const at::Tensor& tensor = inputs.at(index).toTensor();
  // A fake tensor has its storage on the meta device.
  TORCH_CHECK(HasSizes(tensor) && !(tensor.has_storage() && tensor.storage().device().is_meta()));
  return tensor;
}

// The operands are at kFirst and the next. The second may be a vector.
template <size_t kFirst>
int64_t Product(Values inputs) {
  const at::Tensor& second = TensorAt(inputs, kFirst + 1);
  return 2 * TensorAt(inputs, kFirst).numel() * (second.dim() > 1 ? second.size(-1) : 1);
}

// Every weight is used once at each of `places` positions in the batch.
inline int64_t Convolve(const at::Tensor& weight, int64_t places) {
  return 2 * weight.numel() * places;
}

inline int64_t Places(const at::Tensor& batch) {
  return batch.size(1) > 0 ? batch.numel() / batch.size(1) : 0;
}

// input, weight, bias, stride, padding, dilation, transposed
inline int64_t Convolution(Values inputs) {
  const at::Tensor& input = TensorAt(inputs, 0);
  const at::Tensor& weight = TensorAt(inputs, 1);
  if (inputs.at(6).toBool()) return Convolve(weight, Places(input));
  int64_t places = input.size(0);
  for (int64_t axis = 2; axis < weight.dim(); ++axis) {
    // One number may stand for every axis.
    const auto option = [&](size_t index) {
      const std::vector<int64_t> values = inputs.at(index).toIntVector();
      return values.at(values.size() == 1 ? 0 : axis - 2);
    };
    const int64_t reach = (option(5) * (weight.size(axis) - 1)) + 1;
    TORCH_CHECK(option(3) > 0);
    places *= ((input.size(axis) + (2 * option(4)) - reach) / option(3)) + 1;
  }
  return Convolve(weight, places);
}

// grad_output, input, weight, ..., transposed at 7, and at 10 which gradients are wanted
inline int64_t ConvolutionBackward(Values inputs) {
  const c10::List<bool> wanted = inputs.at(10).toBoolList();
  const int64_t places = Places(TensorAt(inputs, inputs.at(7).toBool() ? 1 : 0));
  return Convolve(TensorAt(inputs, 2), places) *
         ((wanted.get(0) ? 1 : 0) + (wanted.get(1) ? 1 : 0));
}

// The query, the key and the value start at kFirst. There are kKeyed products as wide as a key,
// and kValued as wide as a value. A mask is taken to save nothing.
template <size_t kFirst, int kKeyed, int kValued>
int64_t Attention(Values inputs) {
  const at::Tensor& query = TensorAt(inputs, kFirst);
  const int64_t width = query.size(-1);
  const int64_t scores =
      width > 0 ? query.numel() / width * TensorAt(inputs, kFirst + 1).size(-2) : 0;
  return 2 * scores * ((kKeyed * width) + (kValued * TensorAt(inputs, kFirst + 2).size(-1)));
}

// 0 for an operator that is not counted.
inline int64_t CountFlops(std::string_view name, Values inputs) {
  constexpr auto kAttend = Attention<0, 1, 1>;
  // It computes the scores again, and then four gradients.
  constexpr auto kAttendBackward = Attention<1, 3, 2>;
  static const auto& counters = *new std::unordered_map<std::string_view, int64_t (*)(Values)>{
      {"aten::mm", Product<0>},
      {"aten::bmm", Product<0>},
      {"aten::mv", Product<0>},
      {"aten::dot", Product<0>},
      {"aten::_scaled_mm", Product<0>},
      {"aten::addmm", Product<1>},
      {"aten::_addmm_activation", Product<1>},
      {"aten::addmm_", Product<1>},
      {"aten::addmv", Product<1>},
      {"aten::addmv_", Product<1>},
      {"aten::addbmm", Product<1>},
      {"aten::addbmm_", Product<1>},
      {"aten::baddbmm", Product<1>},
      {"aten::baddbmm_", Product<1>},
      {"aten::convolution", Convolution},
      {"aten::convolution_backward", ConvolutionBackward},
      {"aten::_scaled_dot_product_flash_attention_for_cpu", kAttend},
      {"aten::_scaled_dot_product_flash_attention", kAttend},
      {"aten::_scaled_dot_product_efficient_attention", kAttend},
      {"aten::_scaled_dot_product_cudnn_attention", kAttend},
      {"aten::_scaled_dot_product_flash_attention_for_cpu_backward", kAttendBackward},
      {"aten::_scaled_dot_product_flash_attention_backward", kAttendBackward},
      {"aten::_scaled_dot_product_efficient_attention_backward", kAttendBackward},
      {"aten::_scaled_dot_product_cudnn_attention_backward", kAttendBackward},
  };
  const auto found = counters.find(name);
  return found != counters.end() ? found->second(inputs) : 0;
}

}  // namespace profctl::pytorch

#endif  // PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_FLOPS_H_
