// Built with -DPROFCTL_DISABLE. Prints how many macro arguments were evaluated, then what Serve
// said.

#include <profctl/profctl.h>

#include <iostream>

namespace {

int evaluated = 0;

int Number() { return ++evaluated; }

const char* Name() {
  ++evaluated;
  return "name";
}

}  // namespace

int main() {
  const profctl::Server server = profctl::Serve();
  profctl::SetRank(0, 2);
  profctl::SetRole("stage");
  profctl::DefineGroup("dp", {0, 1});
  PROFCTL_STEP(Number());
  PROFCTL_PHASE("phase", Name(), Number());
  PROFCTL_SPAN("span", Name(), Number());
  PROFCTL_SPAN_DYNAMIC(Name(), Name(), Number());
  PROFCTL_COLLECTIVE(Name(), Name(), Number());
  PROFCTL_SEND(Name(), Number());
  PROFCTL_RECEIVE(Name(), Number());
  PROFCTL_COUNTER(Name(), Number());
  PROFCTL_MARKER(Name(), Name(), Number());
  profctl::AsyncSpan span = PROFCTL_ASYNC_SPAN(Name(), Name(), Number());
  span.End();
  std::cout << evaluated << '\n' << server.error() << '\n';
  return server || profctl::IsRecording() ? 1 : 0;
}
