// Gives an operator the types and shapes of its tensors.

#ifndef PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_SHAPES_H_
#define PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_SHAPES_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <array>
#include <cctype>
#include <string>

#include "profctl/c_api.h"

namespace profctl::pytorch {

using Values = c10::ArrayRef<const c10::IValue>;

// Calls `visit` for each tensor among `values`, those in lists included.
template <typename Visit>
void ForEachTensor(Values values, const Visit& visit) {
  for (const c10::IValue& value : values) {
    if (value.isTensor()) {
      if (value.toTensor().defined()) visit(value.toTensor());
    } else if (value.isList()) {
      const auto list = value.toListRef();
      ForEachTensor(Values(list.data(), list.size()), visit);
    }
  }
}

// A nested tensor has no one shape, and one that is being traced may have symbols for sizes.
inline bool HasSizes(const at::Tensor& tensor) {
  return !tensor.is_nested() && !tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides();
}

// Returns the type as Python spells it, such as "float32".
inline profctl_text TypeName(const at::Tensor& tensor) {
  using c10::ScalarType;
  constexpr size_t kCount = static_cast<size_t>(ScalarType::NumOptions);
  static const auto& names = *[] {
    auto* made = new std::array<std::string, kCount>;
    for (size_t i = 0; i < kCount; ++i) {
      std::string& name = (*made)[i] = c10::toString(static_cast<ScalarType>(i));
      for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
    }
    const std::pair<ScalarType, const char*> others[] = {
        {ScalarType::Byte, "uint8"},
        {ScalarType::Char, "int8"},
        {ScalarType::Short, "int16"},
        {ScalarType::Int, "int32"},
        {ScalarType::Long, "int64"},
        {ScalarType::Half, "float16"},
        {ScalarType::Float, "float32"},
        {ScalarType::Double, "float64"},
        {ScalarType::ComplexHalf, "complex32"},
        {ScalarType::ComplexFloat, "complex64"},
        {ScalarType::ComplexDouble, "complex128"},
    };
    for (const auto& [type, name] : others) (*made)[static_cast<size_t>(type)] = name;
    return made;
  }();
  const std::string& name = names[static_cast<size_t>(tensor.scalar_type())];
  return {name.data(), name.size()};
}

inline void AddInputs(profctl_span op, Values inputs) {
  ForEachTensor(inputs, [op](const at::Tensor& tensor) {
    const c10::IntArrayRef sizes = HasSizes(tensor) ? tensor.sizes() : c10::IntArrayRef();
    profctl_op_input(op, TypeName(tensor), sizes.data(), sizes.size());
  });
}

inline void AddOutputs(profctl_span op, const std::vector<c10::IValue>& outputs) {
  ForEachTensor(Values(outputs.data(), outputs.size()), [op](const at::Tensor& tensor) {
    const c10::IntArrayRef sizes = HasSizes(tensor) ? tensor.sizes() : c10::IntArrayRef();
    profctl_op_output(op, TypeName(tensor), sizes.data(), sizes.size(), nullptr);
  });
}

// Formats a tensor as an argument's text. A span on a lane needs that, since it cannot take detail
// after it begins.
inline std::string TensorText(const at::Tensor& tensor) {
  std::string text = std::string(TypeName(tensor).data) + '[';
  for (const int64_t size : HasSizes(tensor) ? tensor.sizes() : c10::IntArrayRef()) {
    text += (text.back() == '[' ? "" : ",") + std::to_string(size);
  }
  return text + ']';
}

}  // namespace profctl::pytorch

#endif  // PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_SHAPES_H_
