// A worker that uses every macro. It prints its port, and works until its input is closed.

#include <profctl/profctl.h>

#include <cstdint>
#include <iostream>
#include <stdexcept>
#include <string>

#include "input.h"

int main() {
  const profctl::Server server = profctl::Serve("127.0.0.1:0");
  if (!server) {
    std::cerr << server.error() << '\n';
    return 1;
  }
  std::cout << server.port() << '\n' << std::flush;

  const std::string layer = "layer";
  for (int64_t step = 0; InputIsOpen(); ++step) {
    PROFCTL_STEP(step);
    PROFCTL_COUNTER("loss", 0.5);
    PROFCTL_MARKER("checkpoint", "step", step);
    const profctl::AsyncSpan request = PROFCTL_ASYNC_SPAN("request");
    {
      PROFCTL_PHASE("forward");
      PROFCTL_SPAN("matmul", "rows", 64, "dtype", "f32");
      PROFCTL_SPAN_DYNAMIC(layer + "_0");
    }
    // The program's own C++ runtime must go on working beside the bundled one.
    try {
      PROFCTL_SPAN("throws");
      throw std::runtime_error(layer);
    } catch (const std::runtime_error& error) {
      if (error.what() != layer) return 1;
    }
    {
      PROFCTL_SEND("pipeline", 1);
    }
    {
      PROFCTL_RECEIVE("pipeline", 1);
    }
    PROFCTL_COLLECTIVE("all_reduce", "dp");
  }
}
