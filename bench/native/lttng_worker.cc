// worker.cc's counterpart under LTTng-UST. bench/programs.py builds it against the system's LTTng.

#include <iostream>
#include <string>

#include "bench/native/loops.h"

#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "bench/native/lttng_events.h"

namespace {

struct Lttng {
  template <int kName, typename Body>
  [[gnu::always_inline]] static void Span(Body body) {
    lttng_ust_tracepoint(bench, begin, kName);
    body();
    lttng_ust_tracepoint(bench, end);
  }
};

}  // namespace

int main() {
  std::cout << "ready\n" << std::flush;
  for (std::string command; std::cin >> command; std::cout << '\n' << std::flush) {
    if (command == "is_recording") {
      std::cout << (lttng_ust_tracepoint_enabled(bench, end) != 0);
    } else if (!bench::AnswerCommon<Lttng>(command)) {
      std::cout << "there is no command " << command;
    }
  }
}
