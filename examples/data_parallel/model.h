// A two-layer perceptron for regression, with all its weights in one array.

#ifndef PROFCTL_EXAMPLES_DATA_PARALLEL_MODEL_H_
#define PROFCTL_EXAMPLES_DATA_PARALLEL_MODEL_H_

#include <cstddef>
#include <span>
#include <vector>

namespace example {

inline constexpr size_t kBatch = 64;
inline constexpr size_t kInputs = 128;
inline constexpr size_t kHidden = 256;
inline constexpr size_t kOutputs = 16;

struct Batch {
  std::vector<float> inputs = std::vector<float>(kBatch * kInputs);
  std::vector<float> targets = std::vector<float>(kBatch * kOutputs);
};

class Model {
 public:
  // Every rank starts from the same weights.
  Model();

  // Returns the mean squared error.
  float Forward(const Batch& batch);
  void Backward(const Batch& batch);
  std::span<float> gradients() { return gradients_; }
  void Update(float rate);

 private:
  std::vector<float> weights_;
  std::vector<float> gradients_;
  std::vector<float> hidden_;
  std::vector<float> hidden_errors_;
  std::vector<float> errors_;
};

}  // namespace example

#endif  // PROFCTL_EXAMPLES_DATA_PARALLEL_MODEL_H_
