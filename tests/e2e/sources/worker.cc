// A worker for the tests of the sources. It speaks as tests/e2e/worker.cc does.
//
//   worker [RESTRICTION...]    see restrictions.h

#include <exception>
#include <iostream>
#include <sstream>
#include <string>

#include "profctl/profctl.h"
#include "tests/e2e/sources/loads.h"
#include "tests/e2e/sources/restrictions.h"

int main(int argc, char** argv) try {
  for (int i = 1; i < argc; ++i) profctl::testing::Restrict(argv[i]);
  static const profctl::Server kServer = profctl::Serve();
  std::cout << (kServer ? std::to_string(kServer.port()) : kServer.error()) << '\n' << std::flush;
  profctl::testing::Loads loads;
  profctl::testing::AddMeasuredLoads(loads);
  profctl::testing::AddHostileLoads(loads);
  loads["is_recording"] = [](std::istream&) { return profctl::IsRecording() ? "1" : "0"; };
  loads["restrict"] = [](std::istream& words) {
    for (std::string how; words >> how;) profctl::testing::Restrict(how);
    return "";
  };
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    std::string name;
    words >> name;
    std::cout << loads.at(name)(words) << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
