// What the test worker can be told to do.

#ifndef PROFCTL_TESTS_E2E_WORKER_COMMANDS_H_
#define PROFCTL_TESTS_E2E_WORKER_COMMANDS_H_

#include <chrono>
#include <functional>
#include <istream>
#include <map>
#include <string>
#include <thread>

#include "profctl/profctl.h"

namespace profctl::testing {

// Each takes the rest of its line, and returns the answer.
using Commands = std::map<std::string, std::function<std::string(std::istream&)>>;

void AddRecordingCommands(Commands& commands);
void AddProcessCommands(Commands& commands, Server& server);

inline Commands MakeCommands(Server& server) {
  Commands commands;
  AddRecordingCommands(commands);
  AddProcessCommands(commands, server);
  return commands;
}

template <typename T = int64_t>
T Next(std::istream& words) {
  T value{};
  words >> value;
  return value;
}

inline void SleepUs(int64_t us) { std::this_thread::sleep_for(std::chrono::microseconds(us)); }

}  // namespace profctl::testing

#endif  // PROFCTL_TESTS_E2E_WORKER_COMMANDS_H_
