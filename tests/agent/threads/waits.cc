#include "tests/agent/threads/waits.h"

#include <alloca.h>
#include <poll.h>
#include <unistd.h>

#include <cstddef>
#include <ctime>

// Neither inlined, cloned nor merged, and with no frames of a sanitizer's making.
// NOLINTNEXTLINE(clang-diagnostic-unknown-attributes): it is GCC's.
#define FRAME [[gnu::noipa, gnu::no_sanitize("address", "thread")]]

namespace profctl::testing {
namespace {

// After a call, so that it is not a tail call.
#define STAY() asm volatile("")

FRAME void Read(int pipe) {
  char byte = 0;
  if (read(pipe, &byte, 1) < 0) STAY();
}

FRAME void Middle(int pipe) {
  Read(pipe);
  STAY();
}

FRAME void ReadsPipe(int pipe) {
  Middle(pipe);
  STAY();
}

FRAME void Poll(int pipe) {
  pollfd wanted{pipe, POLLIN, 0};
  poll(&wanted, 1, -1);
}

FRAME void Polls(int pipe) {
  Poll(pipe);
  STAY();
}

FRAME void CallsByPointer(int pipe) {
  void (*volatile function)(int) = Read;
  function(pipe);
  STAY();
}

// Its frames stay behind on the stack, and unwind to the end.
FRAME void Stale(int depth) {
  void (*volatile again)(int) = Stale;
  if (depth > 0) again(depth - 1);
  STAY();
}

FRAME void ReadIntoBuffer(int pipe) {
  char buffer[512];
  if (read(pipe, buffer, sizeof buffer) < 0) STAY();
}

FRAME void LeavesStaleFrames(int pipe) {
  Stale(50);
  ReadIntoBuffer(pipe);
  STAY();
}

FRAME void ReadIntoAlloca(int pipe) {
  const volatile size_t size = 512;
  if (read(pipe, alloca(size), 1) < 0) STAY();
}

FRAME void LeavesStaleFramesForAlloca(int pipe) {
  Stale(50);
  ReadIntoAlloca(pipe);
  STAY();
}

FRAME void CallsAllocaByPointer(int pipe) {
  void (*volatile function)(int) = ReadIntoAlloca;
  Stale(50);
  function(pipe);
  STAY();
}

FRAME void HasLargeFrame(int pipe) {
  char buffer[300'000];
  if (read(pipe, buffer, sizeof buffer) < 0) STAY();
}

// NOLINTNEXTLINE(misc-no-recursion)
FRAME void Recurse(int pipe, int depth) {
  depth > 0 ? Recurse(pipe, depth - 1) : Read(pipe);
  STAY();
}

FRAME void Locks(pthread_mutex_t* mutex) {
  pthread_mutex_lock(mutex);
  pthread_mutex_unlock(mutex);
  STAY();
}

FRAME void Sleeps() {
  const timespec hour{3600, 0};
  nanosleep(&hour, nullptr);
}

}  // namespace

const Waits WAITS = {ReadsPipe,
                     Polls,
                     CallsByPointer,
                     LeavesStaleFrames,
                     LeavesStaleFramesForAlloca,
                     CallsAllocaByPointer,
                     HasLargeFrame,
                     Recurse,
                     Locks,
                     Sleeps};

}  // namespace profctl::testing
