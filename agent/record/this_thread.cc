#include "agent/record/this_thread.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <optional>

#include "agent/record/ticks.h"
#include "profctl/c_api.h"

namespace profctl::agent {
namespace {

constinit Buffer no_buffer{};
constinit ThreadLog no_log{.cursor = &no_buffer.words[kBufferWords - 1], .top = ~uint64_t{0}};

constinit std::atomic<Arena*> installed_arena = nullptr;
constinit std::atomic<bool> forked = false;
constinit std::atomic<uint64_t> next_serial = 1;
constinit pthread_key_t exit_key = 0;

// A destructor that runs after this one and records gets a new log, and this runs again.
void OnThreadExit(void* value) {
  if (InForkedChild()) return;
  this_thread_log = &no_log;
  auto& log = *static_cast<ThreadLog*>(value);
  log.exit_ticks = ReadTicks();
  log.state.store(ThreadLog::State::kExited, std::memory_order_release);
}

// The child has one thread, so no order is needed.
void OnForkInChild() {
  __atomic_store_n(&profctl_recorded_kinds, 0, __ATOMIC_RELAXED);
  installed_arena.store(nullptr, std::memory_order_relaxed);
  forked.store(true, std::memory_order_relaxed);
  this_thread_log = &no_log;
}

bool StartLog(Arena& arena) {
  const std::optional<uint32_t> buffer = arena.buffers.Take();
  if (!buffer) return false;
  const std::optional<uint32_t> index = arena.logs.Take();
  if (!index) {
    arena.buffers.Return(*buffer);
    return false;
  }
  // Relaxed: the serial number need only be unique, and the state publishes the rest.
  ThreadLog& log = arena.logs[*index];
  log.cursor.store(arena.buffers[*buffer].words, std::memory_order_relaxed);
  log.top = next_serial.fetch_add(1, std::memory_order_relaxed) * (ThreadLog::kDepthMask + 1);
  log.dropped_buffers_full.store(0, std::memory_order_relaxed);
  log.dropped_too_deep.store(0, std::memory_order_relaxed);
  log.tid = syscall(SYS_gettid);
  log.first_buffer = *buffer;
  log.first_ticks = ReadTicks();
  if (prctl(PR_GET_NAME, log.name) != 0) log.name[0] = '\0';
  log.state.store(ThreadLog::State::kLive, std::memory_order_release);
  this_thread_log = &log;
  // This comes last, since it may allocate, and the allocator may record. If it fails, the log is
  // never reused.
  pthread_setspecific(exit_key, &log);
  return true;
}

// Relaxed: only this thread writes the count, and the drain reads it again at its next pass.
void Increment(std::atomic<uint64_t>& count) {
  count.store(count.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

}  // namespace

// GCC takes the model from the last declaration that it sees.
[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadLog* this_thread_log = &no_log;

absl::Status WatchExitsAndForks() {
  int error = pthread_key_create(&exit_key, OnThreadExit);
  if (error == 0) error = pthread_atfork(nullptr, nullptr, OnForkInChild);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot watch for thread exits and forks");
  return absl::OkStatus();
}

void InstallArena(Arena& arena) { installed_arena.store(&arena, std::memory_order_release); }

Arena* InstalledArena() { return installed_arena.load(std::memory_order_acquire); }

// Relaxed: it is set before the child has a second thread.
bool InForkedChild() { return forked.load(std::memory_order_relaxed); }

void CountDroppedEvent() {
  if (this_thread_log != &no_log) {
    Increment(this_thread_log->dropped_buffers_full);
  } else if (Arena* arena = InstalledArena()) {
    // Relaxed: only a count.
    arena->dropped_without_log.fetch_add(1, std::memory_order_relaxed);
  }
}

void CountEndOutOfOrder() {
  // Relaxed: only a count.
  if (Arena* arena = InstalledArena()) {
    arena->ends_out_of_order.fetch_add(1, std::memory_order_relaxed);
  }
}

Word* MakeRoom(size_t words, bool opens_span) {
  Arena* arena = InstalledArena();
  if (arena == nullptr) return nullptr;
  if (this_thread_log == &no_log && !StartLog(*arena)) {
    CountDroppedEvent();
    return nullptr;
  }
  ThreadLog& log = *this_thread_log;
  const size_t depth = log.top & ThreadLog::kDepthMask;
  if (opens_span && depth == trace::kMaxDepth) {
    Increment(log.dropped_too_deep);
    return nullptr;
  }
  // Relaxed: this thread is its only writer.
  Word* cursor = log.cursor.load(std::memory_order_relaxed);
  if (HasRoom(cursor, words, depth)) return cursor;
  const std::optional<uint32_t> next = arena->buffers.Take();
  if (!next) {
    CountDroppedEvent();
    return nullptr;
  }
  *cursor = MakeWord(kNextBufferCode, *next);
  return arena->buffers[*next].words;
}

}  // namespace profctl::agent
