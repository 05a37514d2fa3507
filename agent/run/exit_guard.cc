#include "agent/run/exit_guard.h"

#include <dlfcn.h>
#include <malloc.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>

#include "agent/os/keeper.h"
#include "preload/handover.h"

namespace profctl::profile {
namespace {

constexpr int kHeapWaitMs = 2000;

constinit pid_t guarded_pid = 0;
constinit std::atomic<bool> heap_works = false;

void TryHeap() {
  mallinfo();  // NOLINT(concurrency-mt-unsafe): takes the lock of every arena in turn.
  heap_works = true;
}

void BeforeExit(int code) {
  // A child of vfork has this memory, but not the keeper.
  if (getpid() != guarded_pid) return;
  agent::PostToKeeper(TryHeap);
  for (int ms = 0; ms < kHeapWaitMs && !heap_works; ++ms) usleep(1000);
  if (heap_works) return;
  std::fflush(nullptr);
  _exit(code);
}

constinit preload::WatchExit* watch_exit = nullptr;

// This needs the loader's lock, which a thread that starts inside dlopen cannot get.
[[gnu::constructor(101)]] void FindWatchExit() {
  watch_exit =
      reinterpret_cast<preload::WatchExit*>(dlsym(RTLD_DEFAULT, preload::kWatchExitSymbol));
  dlerror();  // NOLINT(concurrency-mt-unsafe): clears this thread's own.
}

}  // namespace

absl::Status GuardExit() {
  if (const int error = agent::HoldKeeper()) {
    return absl::ErrnoToStatus(error, "cannot start a thread");
  }
  guarded_pid = getpid();
  if (watch_exit != nullptr) watch_exit(BeforeExit);
  return absl::OkStatus();
}

}  // namespace profctl::profile
