// One rank of a data-parallel training job. kUsage says how to run it.

#include <profctl/profctl.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>

#include "examples/data_parallel/model.h"
#include "examples/data_parallel/ring.h"

namespace example {
namespace {

constexpr std::string_view kUsage =
    "Usage: [RANK=0] [WORLD_SIZE=1] [PROFCTL_JOB=NAME] [SLOW_RANK=N] train\n"
    "\n"
    "Runs one rank of a data-parallel training job, until it or another rank is ended.\n"
    "SLOW_RANK takes 20 ms longer to load each batch, as if its disk were slow.\n";

std::string Variable(const char* name, const char* fallback) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets any.
  return value != nullptr ? value : fallback;
}

// The function to learn: each output is the larger of two inputs.
void LoadBatch(std::mt19937& random, bool slow, Batch& batch) {
  PROFCTL_PHASE("load_batch");
  if (slow) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::ranges::generate(batch.inputs, [&] { return uniform(random); });
  for (size_t i = 0; i < batch.targets.size(); ++i) {
    const float* pair = &batch.inputs[((i / kOutputs) * kInputs) + (2 * (i % kOutputs))];
    batch.targets[i] = std::max(pair[0], pair[1]);
  }
}

void Train() {
  const int rank = std::stoi(Variable("RANK", "0"));
  const int world_size = std::stoi(Variable("WORLD_SIZE", "1"));
  const bool slow = rank == std::stoi(Variable("SLOW_RANK", "-1"));
  if (rank < 0 || rank >= world_size) throw std::invalid_argument("RANK must be below WORLD_SIZE");

  const profctl::Server server = profctl::Serve();
  if (!server) std::cerr << server.error() << '\n';  // The job goes on without profiling.

  Ring ring(Variable("PROFCTL_JOB", ""), rank, world_size);
  std::mt19937 random(rank);
  Model model;
  Batch batch;
  for (int64_t step = 0;; ++step) {
    PROFCTL_STEP(step);
    LoadBatch(random, slow, batch);
    const float loss = model.Forward(batch);
    PROFCTL_COUNTER("loss", loss);
    model.Backward(batch);
    if (!ring.AllReduce(model.gradients())) return;
    model.Update(0.05F / static_cast<float>(world_size));
    if (step % 100 == 0)
      std::cout << "rank " << rank << " step " << step << " loss " << loss << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  if (argc > 1) {
    const std::string_view word = argv[1];
    const bool asked = word == "--help" || word == "-h";
    if (!asked) std::cerr << "train: unknown argument " << word << '\n';
    (asked ? std::cout : std::cerr) << example::kUsage;
    return asked ? 0 : 2;
  }
  try {
    example::Train();
  } catch (const std::exception& error) {
    std::cerr << "train: " << error.what() << '\n';
    return 1;
  }
}
