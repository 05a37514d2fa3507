// Stands in for a rank that uses NCCL. It loads a profiler plugin as NCCL does, and makes the calls
// in a log of a real job, each at its time and on its thread, as far as the plugin's mask asks for
// them. logs/README.md describes the logs.
//
//   replay LOG AGENT VERSION     serves with the library AGENT, unless `profctl run` has loaded it
//
// It prints its port, and then answers each line with a line:
//
//   play FROM TO AT STEPS   makes the calls with times in [FROM, TO), the time FROM being at AT on
//                           the wall clock. With STEPS 1, it marks a step for three all-reduces
//   mark NAME               makes a collective of that name, as a framework would
//   load LIBRARY, mask, plugin, is_recording

#include <dlfcn.h>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <map>
#include <mutex>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "profctl/c_api.h"

// NOLINTBEGIN(concurrency-mt-unsafe): nothing sets a variable once the threads run.
namespace {

enum Type : uint16_t {
  kGroup = 1,
  kColl = 2,
  kP2p = 4,
  kKernelCh = 64,
  kCollApi = 512,
  kP2pApi = 1024
};

// The layouts are written out apart from the agent's, from NCCL's profiler_v4.h and profiler_v5.h.
struct Plugin {
  const char* name;
  void* init;
  int (*start)(void*, void**, void*);
  int (*stop)(void*);
  int (*state)(void*, int, void*);
  int (*finalize)(void*);
};
using InitV4 = int(void**, int*, const char*, uint64_t, int, int, int, void*);
using InitV5 = int(void**, uint64_t, int*, const char*, int, int, int, void*);

struct Descriptor {
  template <typename Value>
  void Put(size_t offset, Value value) {
    std::memcpy(bytes + offset, static_cast<const void*>(&value), sizeof value);
  }
  alignas(8) char bytes[128] = {};
};

struct Call {
  int64_t operator[](const std::string& key) const {
    return fields.contains(key) ? std::stoll(fields.at(key)) : 0;
  }
  const char* Text(const std::string& key) const { return fields.at(key).c_str(); }

  int64_t ns = 0;
  std::string thread;
  std::string verb;
  std::map<std::string, std::string> fields;
};

struct Event {
  void* handle = nullptr;
  int mask = 0;  // As it was at the job's call, which is what a graph keeps.
};

void* agent = nullptr;
#define AGENT(function) (reinterpret_cast<decltype(function)*>(dlsym(agent, #function)))

void SleepUntil(int64_t wall_ns) {
  std::this_thread::sleep_until(
      std::chrono::system_clock::time_point(std::chrono::nanoseconds(wall_ns)));
}

class Nccl {
 public:
  explicit Nccl(int version) : version_(version) {}

  int mask() const { return __atomic_load_n(&mask_, __ATOMIC_RELAXED); }
  const char* plugin_name() const { return plugin_ != nullptr ? plugin_->name : "none"; }

  // `shift_ns` moves the GPU's clock along with the log.
  void Make(const Call& call, int64_t shift_ns) {
    if (call.verb == "init") return Init(call);
    if (call.verb == "finalize") {
      if (void* context = Await(call["context"]).handle) plugin_->finalize(context);
    } else if (call.verb == "start") {
      Start(call, shift_ns);
    } else if (const Event event = Await(call["handle"]); event.handle == nullptr) {
      return;
    } else if (call.verb == "stop") {
      plugin_->stop(event.handle);
    } else {
      uint64_t timer = call["pTimer"] + shift_ns;
      plugin_->state(event.handle, static_cast<int>(call["state"]),
                     call["pTimer"] != 0 ? &timer : nullptr);
    }
  }

 private:
  void Load() {
    const char* name = std::getenv("NCCL_PROFILER_PLUGIN");
    const std::string file = name != nullptr && *name != '\0' ? name : "libnccl-profiler.so";
    if (file == "none") return;
    if (void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
      const std::string symbol = "ncclProfiler_v" + std::to_string(version_);
      plugin_ = static_cast<Plugin*>(dlsym(library, symbol.c_str()));
    }
  }

  void Init(const Call& call) {
    std::call_once(loaded_, [this] { Load(); });
    void* context = nullptr;
    const uint64_t id = std::stoull(call.Text("commId"), nullptr, 16);
    const int size = static_cast<int>(call["nranks"]);
    const int rank = static_cast<int>(call["rank"]);
    if (plugin_ != nullptr && version_ == 4) {
      reinterpret_cast<InitV4*>(plugin_->init)(&context, &mask_, nullptr, id, 1, size, rank,
                                               nullptr);
    } else if (plugin_ != nullptr) {
      reinterpret_cast<InitV5*>(plugin_->init)(&context, id, &mask_, nullptr, 1, size, rank,
                                               nullptr);
    }
    Publish(call["context"], {context});
  }

  void Start(const Call& call, int64_t shift_ns) {
    const int64_t type = call["type"];
    void* context = Await(call["context"]).handle;
    const Event parent = call["parent"] != 0 ? Await(call["parent"]) : Event{.mask = mask()};
    Event event{.mask = parent.mask};
    const int wanted_by = type == kKernelCh ? kKernelCh : kColl | kP2p | kKernelCh;
    if (plugin_ != nullptr && (event.mask & wanted_by) != 0 && (version_ > 4 || type < 256)) {
      Descriptor descriptor = Describe(call, shift_ns);
      // Version 4's type is one byte, and what follows it is padding.
      descriptor.Put<uint64_t>(0, version_ == 4 ? type | ~int64_t{0xff} : type);
      descriptor.Put(8, parent.handle);
      plugin_->start(context, &event.handle, &descriptor);
    }
    Publish(call["handle"], event);
  }

  static Descriptor Describe(const Call& call, int64_t shift_ns) {
    Descriptor descriptor;
    const int64_t type = call["type"];
    if (type == kColl) {
      descriptor.Put(24, call["seqNumber"]);
      descriptor.Put(32, call.Text("func"));
      descriptor.Put(56, call["count"]);
      descriptor.Put(72, call.Text("datatype"));
      descriptor.Put<uint8_t>(80, call["nChannels"]);
    } else if (type == kP2p) {
      descriptor.Put(24, call.Text("func"));
      descriptor.Put(40, call.Text("datatype"));
      descriptor.Put(48, call["count"]);
      descriptor.Put<int32_t>(56, static_cast<int32_t>(call["peer"]));
      descriptor.Put<uint8_t>(60, call["nChannels"]);
    } else if (type == kKernelCh) {
      descriptor.Put<uint8_t>(24, call["channelId"]);
      descriptor.Put(32, call["pTimer"] + shift_ns);
    } else if (type == kCollApi || type == kP2pApi) {
      descriptor.Put(type == kCollApi ? 64 : 56, call["graphCaptured"] != 0);
    }
    return descriptor;
  }

  void Publish(int64_t number, Event event) {
    const std::scoped_lock lock(mutex_);
    events_[number] = event;
    published_.notify_all();
  }

  // A busy machine must not let a child overtake its parent on another thread.
  Event Await(int64_t number) {
    std::unique_lock lock(mutex_);
    published_.wait(lock, [&] { return events_.contains(number); });
    return events_[number];
  }

  const int version_;
  std::once_flag loaded_;
  Plugin* plugin_ = nullptr;
  int mask_ = 0;
  std::mutex mutex_;
  std::condition_variable published_;
  std::map<int64_t, Event> events_;  // Contexts too.
};

std::vector<Call> ReadLog(const char* path) {
  std::vector<Call> calls;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    Call& call = calls.emplace_back();
    words >> call.ns >> call.thread >> call.verb;
    for (std::string pair; words >> pair;) {
      call.fields[pair.substr(0, pair.find('='))] = pair.substr(pair.find('=') + 1);
    }
  }
  return calls;
}

// The jobs wait for the GPU in each step, so one ends when its third all-reduce does.
std::map<int64_t, int64_t> StepEndsNs(const std::vector<Call>& calls) {
  std::map<int64_t, int64_t> step_of_handle;
  std::map<int64_t, int64_t> ends_ns;
  for (const Call& call : calls) {
    if (call["type"] == kColl && call.fields.at("func") == "AllReduce" &&
        call["seqNumber"] % 3 == 0) {
      step_of_handle[call["handle"]] = call["seqNumber"] / 3;
    } else if (call["type"] == kKernelCh && step_of_handle.contains(call["parent"])) {
      step_of_handle[call["handle"]] = step_of_handle[call["parent"]];
    } else if (call.verb == "state" && step_of_handle.contains(call["handle"])) {
      ends_ns[step_of_handle[call["handle"]]] = call.ns;
    }
  }
  return ends_ns;
}

void MarkSteps(const std::map<int64_t, int64_t>& ends_ns, int64_t shift_ns) {
  for (auto last = ends_ns.begin(), next = std::next(last); next != ends_ns.end(); last = next++) {
    SleepUntil(last->second + shift_ns);
    const profctl_milestone step = AGENT(profctl_step_begin)(next->first);
    SleepUntil(next->second + shift_ns);
    AGENT(profctl_milestone_end)(step);
  }
}

void Play(Nccl& nccl, const std::vector<Call>& calls, std::istream& words) {
  int64_t from_ns = 0;
  int64_t to_ns = 0;
  int64_t at_ns = 0;
  bool marks_steps = false;
  words >> from_ns >> to_ns >> at_ns >> marks_steps;
  const int64_t shift_ns = at_ns - from_ns;
  std::map<std::string, std::vector<const Call*>> by_thread;
  for (const Call& call : calls) {
    if (call.ns >= from_ns && call.ns < to_ns) by_thread[call.thread].push_back(&call);
  }
  std::vector<std::jthread> threads;
  threads.reserve(by_thread.size());
  for (const auto& entry : by_thread) {
    threads.emplace_back([&] {
      for (const Call* call : entry.second) {
        SleepUntil(call->ns + shift_ns);
        nccl.Make(*call, shift_ns);
      }
    });
  }
  if (marks_steps) MarkSteps(StepEndsNs(calls), shift_ns);
}

std::string Answer(Nccl& nccl, const std::vector<Call>& calls, std::istream& words) {
  std::string command;
  words >> command;
  if (command == "mask") return std::to_string(nccl.mask());
  if (command == "plugin") return nccl.plugin_name();
  if (command == "is_recording") {
    return __atomic_load_n(static_cast<uint32_t*>(dlsym(agent, "profctl_recorded_kinds")),
                           __ATOMIC_RELAXED) != 0
               ? "1"
               : "0";
  }
  if (command == "play") {
    Play(nccl, calls, words);
    return "done";
  }
  std::string name;
  words >> name;
  if (command == "load") return dlopen(name.c_str(), RTLD_NOW) != nullptr ? "done" : dlerror();
  const profctl_text text{name.data(), name.size()};
  AGENT(profctl_milestone_end)(AGENT(profctl_collective_begin)(text, {"0", 1}, -1));
  return "done";
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const std::vector<Call> calls = ReadLog(argv[1]);
  const bool is_under_run = std::getenv("PROFCTL_RUN_AGENT") != nullptr;
  agent = dlopen(argv[2], RTLD_NOW | RTLD_LOCAL | (is_under_run ? RTLD_NOLOAD : 0));
  if (agent == nullptr) return 1;
  static Nccl nccl(std::stoi(argv[3]));
  std::cout << (is_under_run ? 0 : AGENT(profctl_server_port)(AGENT(profctl_serve)(nullptr)))
            << '\n'
            << std::flush;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    std::cout << Answer(nccl, calls, words) << '\n' << std::flush;
  }
}
// NOLINTEND(concurrency-mt-unsafe)
