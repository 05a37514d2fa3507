// A program that profiles itself as it is told. It prints "ready", then answers each line of its
// input with one line: "ok", an error, or a text with its line ends as '|'.

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <iterator>
#include <map>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "profctl/profctl.h"
#include "profctl/profile.h"

namespace {

using Words = std::vector<std::string>;

std::string Answer(const profctl::Result& result) {
  std::string text = result ? result.text() : result.error();
  std::ranges::replace(text, '\n', '|');
  return text.empty() ? "ok" : text;
}

void Spans(const std::string& name, int count) {
  for (int i = 0; i < count; ++i) PROFCTL_SPAN_DYNAMIC(name);
}

std::string SetConfig(const Words& words) {
  profctl::Config config;
  for (const std::string& word : words) {
    config[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  }
  return Answer(profctl::SetConfig(config));
}

std::string GetConfig() {
  std::string text;
  for (const auto& [key, value] : profctl::GetConfig()) {
    text.append(key).append("=").append(value).append(" ");
  }
  return text;
}

// One event of each category.
void Everything() {
  PROFCTL_STEP(0);
  PROFCTL_SPAN_VERBOSE("verbose");
  PROFCTL_OP(op, "op");
  PROFCTL_OP_INPUT(op, "float32", {2, 3});
  PROFCTL_OP_FLOPS(op, 12);
  PROFCTL_OP_MODULE(op, "net.layer");
  profctl::RecordAllocation("pool", &op, 4000);
  profctl::RecordDeallocation("pool", &op, 4000);
}

void Objects() {
  const profctl::Domain domain("loader");
  profctl::Task outer(domain, "fetch");
  profctl::Task inner(domain, "decode");
  outer.Start();
  inner.Start();
  std::thread([&outer] { outer.Stop(); }).join();
  inner.Stop();
  profctl::Frame frame(domain, "batch");
  for (int i = 0; i < 3; ++i) frame.Start();
  frame.Stop();
  profctl::Event event("event");
  event.Start();
  event.Stop();
  profctl::Counter counter(domain, "queued", 10);
  counter.Increment(5);
  counter.Decrement();
  counter.Set(-3);
  profctl::Marker(domain, "epoch").Mark("global");
}

void OddNames() {
  PROFCTL_SPAN_DYNAMIC(std::string("q\"\\\n\0\xff", 6), "n", 1, "n", 0.0 / 0.0, "big", ~0ULL);
}

// The child records, tries the controls, and exits by way of its exit handlers.
std::string Fork() {
  const pid_t child = fork();
  if (child == 0) {
    Spans("child", 10);
    const bool refused = !profctl::SetState("run") && !profctl::Dump();
    std::exit(refused ? 0 : 1);  // NOLINT(concurrency-mt-unsafe): the child has one thread.
  }
  int status = -1;
  waitpid(child, &status, 0);
  return std::to_string(status);
}

// From here on, whatever opens a descriptor in the job's table fails.
void TakeDescriptors() {
  constexpr rlimit kLimit{256, 256};
  setrlimit(RLIMIT_NOFILE, &kLimit);
  while (dup(STDIN_FILENO) >= 0) continue;
}

void Check(int result) { std::cout << (result == 0 ? "" : "not "); }

}  // namespace

int main() {
  profctl::Server server;
  profctl::Event held("held");
  const std::map<std::string, std::function<std::string(const Words&)>> questions = {
      {"config", SetConfig},
      {"get_config", [](const Words&) { return GetConfig(); }},
      {"state", [](const Words& w) { return Answer(profctl::SetState(w.at(0))); }},
      {"pause", [](const Words&) { return Answer(profctl::Pause()); }},
      {"resume", [](const Words&) { return Answer(profctl::Resume()); }},
      {"dump", [](const Words& w) { return Answer(profctl::Dump(w.at(0) == "finished")); }},
      {"dumps",
       [](const Words& w) {
         return Answer(profctl::Dumps({.reset = std::ranges::count(w, "reset") > 0,
                                       .format = w.at(0),
                                       .sort_by = w.at(1),
                                       .ascending = std::ranges::count(w, "ascending") > 0}));
       }},
      {"is_recording", [](const Words&) { return profctl::IsRecording() ? "1" : "0"; }},
      {"serve",
       [&](const Words&) {
         server = profctl::Serve();
         return server ? std::to_string(server.port()) : server.error();
       }},
      {"fork", [](const Words&) { return Fork(); }},
  };
  const std::map<std::string, std::function<void(const Words&)>> orders = {
      {"spans", [](const Words& w) { Spans(w.at(0), std::stoi(w.at(1))); }},
      {"begin", [&](const Words&) { held.Start(); }},
      {"end", [&](const Words&) { held.Stop(); }},
      {"everything", [](const Words&) { Everything(); }},
      {"objects", [](const Words&) { Objects(); }},
      {"odd_names", [](const Words&) { OddNames(); }},
      {"chdir", [](const Words& w) { Check(chdir(w.at(0).c_str())); }},
      {"chroot", [](const Words& w) { Check(chroot(w.at(0).c_str())); }},
      {"setuid", [](const Words& w) { Check(setuid(std::stoi(w.at(0)))); }},
      {"take_descriptors", [](const Words&) { TakeDescriptors(); }},
      {"_exit", [](const Words&) { _exit(0); }},
      {"abort", [](const Words&) { std::abort(); }},
  };
  std::cout << std::unitbuf << "ready\n";
  for (std::string line, name; std::getline(std::cin, line);) {
    std::istringstream stream(line);
    stream >> name;
    const Words words(std::istream_iterator<std::string>(stream), {});
    if (questions.contains(name)) {
      std::cout << questions.at(name)(words) + "\n";
    } else {
      orders.at(name)(words);
      std::cout << "ok\n";
    }
  }
  return 7;
}
