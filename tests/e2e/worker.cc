// A worker that end-to-end tests drive: it reads one command a line, and answers each with a line.
// Its first line is its port, or why it is not serving. At the end of its input it returns from
// main.
//
//   worker [OFFSET_NS DRIFT_PPM]    skews its clock

#include <cstdint>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <memory>
#include <sstream>
#include <string>

#include "agent/consumers/recorder.h"
#include "profctl/profctl.h"
#include "tests/e2e/worker_commands.h"

namespace profctl::testing {
namespace {

// Its wall clock is an hour further on at every reading.
class SkewedClock final : public agent::Clock {
 public:
  SkewedClock(int64_t offset_ns, double drift_ppm)
      : offset_ns_(offset_ns), drift_(drift_ppm / 1e6) {}

  int64_t NowNs() const override {
    const int64_t true_ns = Clock::NowNs();
    return true_ns + offset_ns_ +
           static_cast<int64_t>(drift_ * static_cast<double>(true_ns - born_ns_));
  }

  int64_t WallNs() const override { return Clock::WallNs() + (++jumps_ * 3'600'000'000'000); }

 private:
  const int64_t offset_ns_;
  const double drift_;
  const int64_t born_ns_ = MonotonicNs();
  mutable std::atomic<int64_t> jumps_ = 0;
};

void Run(int argc, char** argv) {
  if (argc == 3) {
    const auto clock = std::make_shared<SkewedClock>(std::stoll(argv[1]), std::stod(argv[2]));
    agent::Recorder::Start({.clock = clock}).IgnoreError();
  }
  // Static, so that exit() runs its destructor as it would in a real job.
  static Server server = Serve();
  std::cout << (server ? std::to_string(server.port()) : server.error()) << '\n' << std::flush;
  const Commands commands = MakeCommands(server);
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    std::string name;
    words >> name;
    std::cout << commands.at(name)(words) << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace profctl::testing

int main(int argc, char** argv) {
  try {
    profctl::testing::Run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
