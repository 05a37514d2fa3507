// Loads that other samplers have hung, crashed or disturbed.

#include <dlfcn.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <stdexcept>
#include <string>

#include "profctl/profctl.h"
#include "tests/e2e/sources/loads.h"

namespace profctl::testing {

[[gnu::noinline]] void Throw() {
  try {
    throw std::runtime_error("thrown");
  } catch (const std::runtime_error& error) {
    asm volatile("" : : "r"(&error));
  }
}

[[gnu::noinline]] void Allocate() {
  for (size_t bytes = 16; bytes < (1 << 16); bytes *= 2) {
    void* memory = std::malloc(bytes);
    asm volatile("" : : "r"(memory) : "memory");
    std::free(memory);
  }
}

[[gnu::noinline]] void LoadLibrary(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW);
  if (library == nullptr) throw std::runtime_error("cannot load " + path);
  reinterpret_cast<void (*)(int64_t)>(dlsym(library, "Run"))(100'000);
  dlclose(library);
}

namespace {

// Without allocating, which a sanitizer does not survive in the child of a threaded process.
bool HasPerfEvent() {
  char text[64];
  for (int descriptor = 0; descriptor < 100; ++descriptor) {
    std::snprintf(text, sizeof text, "/proc/self/fd/%d", descriptor);
    char target[64] = {};
    if (readlink(text, target, sizeof target - 1) > 0 && std::strstr(target, "perf_event"))
      return true;
  }
  return false;
}

void Fork() {
  const pid_t child = fork();
  if (child == 0) {
    PROFCTL_STEP(0);
    Spin(2);
    _exit(HasPerfEvent() ? 1 : 0);
  }
  int status = -1;
  if (waitpid(child, &status, 0) != child || status != 0)
    throw std::runtime_error("a child failed");
}

void Repeat(int64_t cpu_ms, const std::function<void()>& body) {
  for (const int64_t until_ms = ThreadCpuMs() + cpu_ms; ThreadCpuMs() < until_ms;) {
    for (int i = 0; i < 20; ++i) body();
  }
}

void Stress(const std::string& library) {
  constexpr int64_t kCpuMs = 150;
  const Thread throwing([] { Repeat(kCpuMs, Throw); });
  const Thread allocating([] { Repeat(kCpuMs, Allocate); });
  const Thread loading([&] { Repeat(kCpuMs, [&] { LoadLibrary(library); }); });
  for (int i = 0; i < 20; ++i) {
    const Thread short_lived([] { Spin(1); });
    Fork();
  }
}

// The calls are short and many, so that samples often fall inside them.
int64_t CountInterruptions() {
  int64_t interruptions = 0;
  Repeat(150, [&] {
    const timespec nap{0, 1000};
    for (int i = 0; i < 100'000; ++i) asm volatile("");
    interruptions += nanosleep(&nap, nullptr) != 0 && errno == EINTR ? 1 : 0;
    interruptions += ppoll(nullptr, 0, &nap, nullptr) < 0 && errno == EINTR ? 1 : 0;
  });
  return interruptions + (poll(nullptr, 0, 20) < 0 ? 1 : 0);
}

std::atomic<int> handled[NSIG];

void Count(int signal) { ++handled[signal]; }

// The job's own profiler, and handlers on all real-time signals but one.
void TakeSignals() {
  std::signal(SIGPROF, Count);
  for (int signal = SIGRTMIN + 1; signal <= SIGRTMAX; ++signal) std::signal(signal, Count);
}

// Whether each of those handlers gets the job's signals, and only those.
bool SignalsWork() {
  const itimerval often{{0, 2000}, {0, 2000}};
  setitimer(ITIMER_PROF, &often, nullptr);
  for (const int before = handled[SIGPROF]; handled[SIGPROF] < before + 20;) Spin(5);
  const itimerval never{};
  setitimer(ITIMER_PROF, &never, nullptr);
  for (int signal = SIGRTMIN + 1; signal <= SIGRTMAX; ++signal) {
    raise(signal);
    if (handled[signal].exchange(0) != 1) return false;
  }
  return true;
}

// The stack has no room for a signal's frame, and a guard page below it.
void SpinOnFiber() {
  constexpr size_t kPageBytes = 4096;
  constexpr size_t kStackBytes = 512;
  auto* pages = static_cast<char*>(
      mmap(nullptr, 2 * kPageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages, kPageBytes, PROT_NONE);
  Repeat(100, [&] {
    ucontext_t caller{};
    ucontext_t fiber{};
    getcontext(&fiber);
    fiber.uc_stack = {.ss_sp = pages + kPageBytes, .ss_flags = 0, .ss_size = kStackBytes};
    fiber.uc_link = &caller;
    const auto spin = [] {
      for (int i = 0; i < 1'000'000; ++i) asm volatile("");
    };
    makecontext(&fiber, spin, 0);
    swapcontext(&caller, &fiber);
  });
  munmap(pages, 2 * kPageBytes);
}

// Returns a signal that came while this thread computed with all of them blocked, or -1.
int WaitForAnySignal() {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  Spin(30);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  Spin(30);
  const timespec no_wait{};
  const int signal = sigtimedwait(&all, nullptr, &no_wait);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return signal;
}

void ResetHandlers() {
  Repeat(100, [] {
    for (int signal = 1; signal < NSIG; ++signal) std::signal(signal, SIG_DFL);
  });
}

}  // namespace

void AddHostileLoads(Loads& loads) {
  loads["stress"] = [](std::istream& words) {
    std::string library;
    words >> library;
    Stress(library);
    return "survived";
  };
  loads["interruptions"] = [](std::istream&) { return std::to_string(CountInterruptions()); };
  loads["fiber"] = [](std::istream&) {
    SpinOnFiber();
    return "unharmed";
  };
  loads["sigwait"] = [](std::istream&) {
    return WaitForAnySignal() < 0 ? "unharmed" : "signalled";
  };
  loads["reset_handlers"] = [](std::istream&) {
    ResetHandlers();
    return "unharmed";
  };
  loads["take_signals"] = [](std::istream&) {
    TakeSignals();
    return "";
  };
  loads["signals_work"] = [](std::istream&) { return SignalsWork() ? "yes" : "no"; };
  loads["exit_while_spinning"] = [](std::istream&) -> std::string {
    const Thread spinning([] { Spin(1'000'000); });
    Spin(50);
    std::exit(7);  // NOLINT(concurrency-mt-unsafe): that is the test.
  };
}

}  // namespace profctl::testing
