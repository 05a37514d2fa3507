// A worker that dies in chosen ways. It runs its arguments as commands, serves and prints its port,
// then answers each command on its input with a line.

#include <malloc.h>
#include <profctl/profctl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <thread>

namespace {

using Action = struct sigaction;
using Handler = void(int, siginfo_t*, void*);

profctl::Server server;
Action displaced;
std::atomic<int> handled = 0;
char* const kPage =
    static_cast<char*>(mmap(nullptr, 8192, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
char* const kBadPage = kPage + 4096;

void Touch(char* page) { *static_cast<volatile char*>(page) = 1; }

[[gnu::noinline]] void CrashHere() {
  PROFCTL_SPAN("doomed");
  Touch(kBadPage);
}

// NOLINTNEXTLINE(misc-no-recursion): it is meant to run out of stack.
[[gnu::noinline]] int Overflow(const volatile char* outer) {
  const volatile char frame[512] = {outer[0]};
  return handled < 0 ? 0 : Overflow(frame) + frame[1];
}

Action ActionOf(int signal) {
  Action action{};
  sigaction(signal, nullptr, &action);
  return action;
}

void Count(int /*signal*/, siginfo_t* /*info*/, void* /*context*/) { ++handled; }

// Prints whether the address was right, and whether SIGUSR1 and the signal were blocked.
void Report(int signal, siginfo_t* info, void* /*context*/) {
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  const auto digit = [](bool yes) { return yes ? '1' : '0'; };
  const char line[] = {digit(info->si_addr == kBadPage), digit(sigismember(&mask, SIGUSR1) == 1),
                       digit(sigismember(&mask, signal) == 1), '\n'};
  if (write(STDOUT_FILENO, line, sizeof line) < 0) _exit(1);
}

void RepairFault(int signal, siginfo_t* info, void* /*context*/) {
  if (info->si_addr == kPage) {
    mprotect(kPage, 4096, PROT_WRITE);
    ++handled;
  } else {
    std::signal(signal, SIG_DFL);
  }
}

void PassOn(int signal, siginfo_t* info, void* context) {
  ++handled;
  if (displaced.sa_handler != SIG_DFL) displaced.sa_sigaction(signal, info, context);
}

Handler* Install(const std::string& name, int signal) {
  const std::map<std::string, Handler*> handlers = {
      {"count", Count}, {"report", Report}, {"repair", RepairFault}, {"pass_on", PassOn}};
  Action action{};
  action.sa_sigaction = handlers.at(name);
  action.sa_flags = SA_SIGINFO | (name == "report" ? SA_RESETHAND | SA_NODEFER : SA_RESTART);
  sigaddset(&action.sa_mask, SIGUSR1);
  sigaction(signal, &action, &displaced);
  return action.sa_sigaction;
}

void Work() {
  for (int step = 0; step < 10; ++step) {
    PROFCTL_STEP(step);
    PROFCTL_SPAN("work");
  }
}

// All-reduces with another worker, through two named pipes.
void Meet(int rank) {
  const auto open_pipe = [&](int to) { return std::fopen(to == 0 ? "to0" : "to1", "r+"); };
  std::FILE* in = open_pipe(rank);
  std::FILE* out = open_pipe(1 - rank);
  for (int step = 0; step < 50; ++step) {
    PROFCTL_STEP(step);
    PROFCTL_COLLECTIVE("all_reduce", "dp");
    char byte = 0;
    if (write(fileno(out), &byte, 1) != 1 || read(fileno(in), &byte, 1) != 1) std::abort();
  }
}

void CrashTwice() {
  std::atomic<int> ready = 0;
  const auto crash = [&ready] {
    for (++ready; ready < 2;) std::this_thread::yield();
    CrashHere();
  };
  std::thread other(crash);
  crash();
  other.join();
}

// malloc_stats holds an arena's lock while it writes to stderr.
void AbortInsideMalloc() {
  // NOLINTNEXTLINE(misc-non-copyable-objects): glibc lets it be set.
  stderr = fopencookie(nullptr, "w",
                       {.write = [](void*, const char*, size_t) -> ssize_t { std::abort(); }});
  std::setvbuf(stderr, nullptr, _IONBF, 0);
  malloc_stats();
}

void SignalThread(const std::string& name, int signal) {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string found;
    std::ifstream(task.path() / "comm") >> found;
    if (found != name) continue;
    syscall(SYS_tgkill, getpid(), std::stoi(task.path().filename()), signal);
    for (;;) pause();
  }
}

int CrashInChild() {
  const pid_t child = fork();
  if (child == 0) CrashHere();
  int status = 0;
  waitpid(child, &status, 0);
  return WTERMSIG(status);
}

// The parent of a vfork runs no handler until its child ends, and this one ends with the parent.
void WaitForDeath() {
  alignas(16) static char stack[1 << 16];
  const auto child = [](void*) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return write(STDOUT_FILENO, "waiting\n", 8) > 0 ? pause() : 1;
  };
  clone(child, std::end(stack), CLONE_VFORK | SIGCHLD, nullptr);
}

int64_t Run(const std::string& line) {
  std::istringstream words(line);
  std::string verb;
  int number = 0;
  std::string name;
  words >> verb >> number >> name;
  if (verb == "work") Work();
  if (verb == "meet") Meet(number);
  if (verb == "crash") CrashHere();
  if (verb == "crash_twice") CrashTwice();
  if (verb == "crash_in_child") return CrashInChild();
  if (verb == "overflow") return Overflow("");
  if (verb == "abort") std::abort();
  if (verb == "abort_inside_malloc") AbortInsideMalloc();
  if (verb == "raise") return std::raise(number);
  if (verb == "signal_thread") SignalThread(name, number);
  if (verb == "handle") return reinterpret_cast<int64_t>(Install(name, number));
  if (verb == "put_back") return sigaction(number, &displaced, nullptr);
  if (verb == "ignore") std::signal(number, SIG_IGN);
  if (verb == "handler") return reinterpret_cast<int64_t>(ActionOf(number).sa_handler);
  if (verb == "handled") return handled;
  if (verb == "wait_for_death") WaitForDeath();
  if (verb == "chdir") return chdir("/");
  if (verb == "close") server = {};
  if (verb == "limit_files") {
    const rlimit limit{static_cast<rlim_t>(number), static_cast<rlim_t>(number)};
    return setrlimit(RLIMIT_FSIZE, &limit);
  }
  for (int i = 0; verb == "fault" && i < number; ++i) {
    mprotect(kPage, 4096, PROT_NONE);
    Touch(kPage);
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(SIGQUIT, SIG_DFL);  // A shell ignores it in what it starts in the background.
  for (int i = 1; i < argc; ++i) Run(argv[i]);
  server = profctl::Serve();
  std::cout << (server ? std::to_string(server.port()) : std::string(server.error())) << "\n"
            << std::flush;
  for (std::string line; std::getline(std::cin, line);)
    std::cout << Run(line) << "\n" << std::flush;
  server = {};
}
