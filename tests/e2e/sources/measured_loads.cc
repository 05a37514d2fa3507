// Loads whose true figures are known.

#include <fcntl.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <deque>
#include <iostream>
#include <stdexcept>
#include <string>

#include "profctl/profctl.h"
#include "tests/e2e/sources/loads.h"

namespace profctl::testing {

[[gnu::noinline]] void Seventy() { Spin(700); }
[[gnu::noinline]] void Twenty() { Spin(200); }
[[gnu::noinline]] void Ten() { Spin(100); }

[[gnu::noinline]] void Split() {
  {
    PROFCTL_SPAN("seventy");
    Seventy();
  }
  PROFCTL_SPAN("thirty");
  Twenty();
  Ten();
}

[[gnu::noinline]] void OnNewThread() { Spin(200); }

namespace {

// Records `body` as a span, and as a step, which is all that the scheduler's statistics can split.
void Measure(const char* name, const std::function<void()>& body) {
  static std::atomic<int64_t> steps = 0;
  PROFCTL_STEP(steps++);
  PROFCTL_SPAN_DYNAMIC(name);
  body();
}

void ThreeWays() {
  Measure("sleeping", [] { usleep(100'000); });
  Measure("spinning", [] { Spin(100); });

  cpu_set_t before;
  sched_getaffinity(0, sizeof before, &before);
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  std::atomic<bool> done = false;
  std::atomic<int64_t> hog_ms = 0;
  const Thread hog([&] {
    while (!done) hog_ms = ThreadCpuMs();
  });
  Measure("sharing", [&] {
    for (const int64_t until_ms = hog_ms + 100; hog_ms < until_ms;) {
    }
  });
  done = true;
  sched_setaffinity(0, sizeof before, &before);
}

// Threads that sleep until the process ends, and can say how much they were disturbed.
class Sleepers {
 public:
  Sleepers() {
    sem_init(&wake_, 0, 0);
    sem_init(&ready_, 0, 0);
  }

  void Add(int64_t count) {
    for (int64_t i = 0; i < count; ++i) threads_.emplace_back([this] { Sleep(); }, "sleeper");
    for (int64_t i = 0; i < count; ++i) sem_wait(&ready_);
  }

  // Ends them, and returns the most times that one was woken.
  int64_t Wake() {
    for (size_t i = 0; i < threads_.size(); ++i) sem_post(&wake_);
    threads_.clear();
    return most_wakings_;
  }

 private:
  static int64_t Wakings() {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
  }

  void Sleep() {
    sem_post(&ready_);
    const int64_t before = Wakings();
    while (sem_wait(&wake_) != 0) {
    }
    const int64_t wakings = Wakings() - before;
    for (int64_t most = most_wakings_; most < wakings;)
      most_wakings_.compare_exchange_weak(most, wakings);
    Measure("woken", [] { usleep(20'000); });
  }

  sem_t wake_{};
  sem_t ready_{};
  std::deque<Thread> threads_;
  std::atomic<int64_t> most_wakings_ = 0;
};

void WriteFile(const std::string& path, int64_t bytes) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  const std::string data(bytes, 'x');
  if (write(file, data.data(), data.size()) != bytes) throw std::runtime_error("cannot write");
  close(file);
}

}  // namespace

void AddMeasuredLoads(Loads& loads) {
  static Sleepers& sleepers = *new Sleepers();
  const auto add = [&](const char* name, void (*load)()) {
    loads[name] = [load](std::istream&) {
      load();
      return "";
    };
  };
  add("split", Split);
  add("three_ways", ThreeWays);
  add("new_thread", [] { const Thread thread(OnNewThread); });
  add("spin", [] { Measure("spinning", [] { Spin(100); }); });
  loads["stick"] = [](std::istream&) {
    // Answers from inside the span, and stays there until the next line.
    PROFCTL_SPAN("stuck");
    std::cout << '\n' << std::flush;
    std::string line;
    std::getline(std::cin, line);
    return "";
  };
  loads["sleepers"] = [](std::istream& words) {
    int64_t count = 0;
    words >> count;
    sleepers.Add(count);
    return "";
  };
  loads["wake"] = [](std::istream&) { return std::to_string(sleepers.Wake()); };
  loads["write"] = [](std::istream& words) {
    std::string path;
    int64_t bytes = 0;
    words >> path >> bytes;
    rusage before{};
    rusage after{};
    getrusage(RUSAGE_THREAD, &before);
    WriteFile(path, bytes);
    getrusage(RUSAGE_THREAD, &after);
    return std::to_string((after.ru_oublock - before.ru_oublock) * 512);
  };
}

}  // namespace profctl::testing
