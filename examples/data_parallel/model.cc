#include "examples/data_parallel/model.h"

#include <profctl/profctl.h>

#include <algorithm>
#include <random>

namespace example {
namespace {

constexpr size_t kFirstLayer = kInputs * kHidden;
constexpr size_t kWeights = kFirstLayer + (kHidden * kOutputs);

// A view of a row-major matrix, or of its transpose.
struct Matrix {
  const float* data;
  size_t rows;
  size_t columns;
  size_t row_stride = columns;
  size_t column_stride = 1;

  float At(size_t row, size_t column) const {
    return data[(row * row_stride) + (column * column_stride)];
  }
  Matrix Transposed() const { return {data, columns, rows, column_stride, row_stride}; }
};

void Multiply(const Matrix& a, const Matrix& b, float* product) {
  PROFCTL_OP(op, "matmul");
  PROFCTL_OP_INPUT(op, "float32", {a.rows, a.columns});
  PROFCTL_OP_INPUT(op, "float32", {b.rows, b.columns});
  PROFCTL_OP_OUTPUT(op, "float32", {a.rows, b.columns});
  PROFCTL_OP_FLOPS(op, 2 * a.rows * a.columns * b.columns);
  std::fill_n(product, a.rows * b.columns, 0.0F);
  for (size_t i = 0; i < a.rows; ++i) {
    for (size_t k = 0; k < a.columns; ++k) {
      const float factor = a.At(i, k);
      for (size_t j = 0; j < b.columns; ++j) product[(i * b.columns) + j] += factor * b.At(k, j);
    }
  }
}

}  // namespace

Model::Model()
    : weights_(kWeights),
      gradients_(kWeights),
      hidden_(kBatch * kHidden),
      hidden_errors_(kBatch * kHidden),
      errors_(kBatch * kOutputs) {
  std::mt19937 random(kWeights);  // NOLINT(bugprone-random-generator-seed): the same on every rank.
  std::normal_distribution<float> normal(0, 0.05F);
  std::ranges::generate(weights_, [&] { return normal(random); });
}

float Model::Forward(const Batch& batch) {
  PROFCTL_PHASE("forward");
  Multiply({batch.inputs.data(), kBatch, kInputs}, {weights_.data(), kInputs, kHidden},
           hidden_.data());
  {
    PROFCTL_SPAN("relu");
    for (float& value : hidden_) value = std::max(value, 0.0F);
  }
  Multiply({hidden_.data(), kBatch, kHidden}, {&weights_[kFirstLayer], kHidden, kOutputs},
           errors_.data());
  float sum = 0;
  for (size_t i = 0; i < errors_.size(); ++i) {
    errors_[i] -= batch.targets[i];
    sum += errors_[i] * errors_[i];
  }
  return sum / static_cast<float>(errors_.size());
}

void Model::Backward(const Batch& batch) {
  PROFCTL_PHASE("backward");
  const Matrix errors{errors_.data(), kBatch, kOutputs};
  Multiply(Matrix{hidden_.data(), kBatch, kHidden}.Transposed(), errors, &gradients_[kFirstLayer]);
  Multiply(errors, Matrix{&weights_[kFirstLayer], kHidden, kOutputs}.Transposed(),
           hidden_errors_.data());
  {
    PROFCTL_SPAN("relu_backward");
    for (size_t i = 0; i < hidden_.size(); ++i) hidden_errors_[i] *= hidden_[i] > 0 ? 1.0F : 0.0F;
  }
  Multiply(Matrix{batch.inputs.data(), kBatch, kInputs}.Transposed(),
           {hidden_errors_.data(), kBatch, kHidden}, gradients_.data());
}

void Model::Update(float rate) {
  PROFCTL_PHASE("optimizer");
  for (size_t i = 0; i < kWeights; ++i) weights_[i] -= rate * gradients_[i] / kBatch;
}

}  // namespace example
