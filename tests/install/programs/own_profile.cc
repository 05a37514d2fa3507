// Profiles itself, prints the totals or what went wrong, and leaves the dump to the exit.

#include <profctl/profctl.h>

#include <iostream>

int main() {
  profctl::Config config = profctl::GetConfig();
  config["aggregate_stats"] = "true";
  std::cout << profctl::SetConfig(config).error() << profctl::SetState("run").error();
  profctl::Pause();
  profctl::Resume();

  const profctl::Domain domain("loader");
  profctl::Task(domain, "fetch").Start();
  profctl::Frame(domain, "batch").Start();
  profctl::Event("event").Start();
  profctl::Counter(domain, "queued").Increment();
  profctl::Marker(domain, "epoch").Mark();
  std::cout << profctl::Dump(false).text() << profctl::Dumps().text();
}
