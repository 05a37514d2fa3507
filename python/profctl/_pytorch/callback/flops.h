// Gives the library what it needs to count the arithmetic of matrix products, convolutions and
// attention.

#ifndef PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_FLOPS_H_
#define PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_FLOPS_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <cstdint>
#include <string>
#include <vector>

#include "agent/bridge/bridge.h"
#include "shapes.h"

namespace profctl::pytorch {

// Empty for anything but numbers, truth values and lists of them.
inline std::string ScalarText(const c10::IValue& value) {
  if (value.isBool()) return value.toBool() ? "True" : "False";
  if (value.isInt()) return std::to_string(value.toInt());
  if (value.isDouble()) return c10::str(std::showpoint, value.toDouble());
  if (!value.isList()) return "";
  std::string items;
  for (const c10::IValue& item : value.toListRef()) {
    items += (items.empty() ? "" : ", ") + ScalarText(item);
  }
  return '[' + items + ']';
}

inline std::string ScalarsText(Values inputs) {
  std::string items;
  for (const c10::IValue& value : inputs) {
    items += (items.empty() ? "\"" : ", \"") + ScalarText(value) + '"';
  }
  return '[' + items + ']';
}

// 0 for inputs on which the operator will do no arithmetic.
inline uint64_t CountFlops(const char* op, Values inputs, const std::string& scalars) {
  std::vector<std::string> tensors;
  bool is_real = true;
  ForEachTensor(inputs, [&](const at::Tensor& tensor) {
    // A fake tensor has its storage on the meta device.
    is_real &= HasSizes(tensor) && !(tensor.has_storage() && tensor.storage().device().is_meta());
    tensors.push_back(TensorText(tensor));
  });
  if (!is_real) return 0;
  std::vector<profctl_text> texts;
  texts.reserve(tensors.size());
  for (const std::string& tensor : tensors) texts.push_back({tensor.data(), tensor.size()});
  return profctl_internal_count_flops(profctl_text_of(op), texts.data(), texts.size(),
                                      {scalars.data(), scalars.size()});
}

}  // namespace profctl::pytorch

#endif  // PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_FLOPS_H_
