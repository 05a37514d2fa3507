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

}  // namespace

absl::Status GuardExit() {
  if (const int error = agent::HoldKeeper()) {
    return absl::ErrnoToStatus(error, "cannot start a thread");
  }
  guarded_pid = getpid();
  if (void* watch = dlsym(RTLD_DEFAULT, preload::kWatchExitSymbol)) {
    reinterpret_cast<preload::WatchExit*>(watch)(BeforeExit);
  }
  return absl::OkStatus();
}

}  // namespace profctl::profile
