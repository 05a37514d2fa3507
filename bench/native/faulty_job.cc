// One rank of the C++ job of `./dev bench diagnosis`, which sums its gradients round a ring of
// sockets. bench/diagnosis/running_job.py describes the two files through which it is driven.
//
//   RANK=0 WORLD_SIZE=4 faulty_job DEVICE_SECONDS
//
// It spends DEVICE_SECONDS of each step asleep in its layers. With 0 it is bound by the CPU.

#include <profctl/profctl.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <exception>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "examples/data_parallel/ring.h"

namespace {

constexpr int kLayers = 4;
constexpr size_t kWeights = 1 << 14;
// Passes over the weights in one layer, for steps of about 30 ms when they are all that it does.
constexpr int kCpuBoundRounds = 96;

int Variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets any.
  if (value == nullptr) throw std::invalid_argument(std::string(name) + " is not set");
  return std::stoi(value);
}

double Seconds(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) + (static_cast<double>(now.tv_nsec) / 1e9);
}

void Sleep(double seconds) { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); }

void Work(double seconds) {
  const double end = Seconds(CLOCK_THREAD_CPUTIME_ID) + seconds;
  while (Seconds(CLOCK_THREAD_CPUTIME_ID) < end) {
    volatile int sink = 0;
    for (int i = 0; i < 10'000; ++i) sink = sink + 1;
  }
}

// Logs the steps, and suffers the fault that it is told to. It marks no span.
class Faults {
 public:
  explicit Faults(int rank)
      : order_file_("order-" + std::to_string(rank)), log_("steps-" + std::to_string(rank)) {
    log_ << getpid() << '\n' << std::flush;
  }

  // The job is at a place that it passes `visits` times in each step.
  void Reach(std::string_view place, int visits = 1) const {
    if (place != place_ || step_ % period_ != turn_) return;
    if (action_ == "sleep") Sleep(seconds_ / visits);
    if (action_ == "work") Work(seconds_ / visits);
  }

  // Returns false when the job is to end.
  bool EndStep() {
    Reach("between");
    log_ << std::llround(Seconds(CLOCK_MONOTONIC) * 1e9) << '\n' << std::flush;
    ++step_;
    std::ifstream order(order_file_);
    order >> action_ >> place_ >> seconds_ >> period_ >> turn_;
    return !order.fail();
  }

 private:
  std::string order_file_;
  std::ofstream log_;
  int64_t step_ = 0;
  std::string action_;
  std::string place_;
  double seconds_ = 0;
  int period_ = 1;
  int turn_ = 0;
};

class Training {
 public:
  Training(int rank, int size, double device_s)
      : faults_(rank), ring_("diagnosis", rank, size), device_s_(device_s) {}

  void Run() {
    for (int64_t step = 0; Step(step) && faults_.EndStep(); ++step) {
    }
  }

 private:
  bool Step(int64_t step) {
    PROFCTL_STEP(step);
    LoadBatch(step);
    {
      PROFCTL_PHASE("forward");
      for (int i = 0; i < kLayers; ++i) Layer("forward", 1);
    }
    {
      PROFCTL_PHASE("backward");
      for (int i = 0; i < kLayers; ++i) Layer("backward", 2);
    }
    if (!ring_.AllReduce(values_)) return false;
    Update();
    return true;
  }

  void LoadBatch(int64_t step) {
    PROFCTL_PHASE("load_batch");
    faults_.Reach("dataset");
    for (size_t i = 0; i < kWeights; ++i) values_[i] = static_cast<float>((step + i) % 7);
  }

  // A forward pass is one third of the layers' time, and a backward pass two.
  void Layer(std::string_view place, int thirds) {
    PROFCTL_SPAN("layer");
    const int rounds = thirds * (device_s_ > 0 ? 1 : kCpuBoundRounds);
    for (int round = 0; round < rounds; ++round) {
      for (size_t i = 0; i < kWeights; ++i) values_[i] = std::cos(values_[i] + weights_[i]);
    }
    Sleep(device_s_ * thirds / 3 / kLayers);
    faults_.Reach(place, kLayers);
  }

  void Update() {
    PROFCTL_PHASE("optimizer");
    faults_.Reach("optimizer");
    for (size_t i = 0; i < kWeights; ++i) weights_[i] = values_[i] / 100;
  }

  Faults faults_;
  example::Ring ring_;
  double device_s_;
  std::vector<float> weights_ = std::vector<float>(kWeights);
  std::vector<float> values_ = std::vector<float>(kWeights);
};

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw std::invalid_argument("usage: faulty_job DEVICE_SECONDS");
    const profctl::Server server = profctl::Serve();
    if (!server) throw std::runtime_error(std::string(server.error()));
    Training(Variable("RANK"), Variable("WORLD_SIZE"), std::stod(argv[1])).Run();
  } catch (const std::exception& error) {
    std::cerr << "faulty_job: " << error.what() << '\n';
    return 1;
  }
}
