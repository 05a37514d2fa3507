// The memory that recording threads share with the drain: buffers, a log for each thread, and the
// ends of spans that finish on other threads. A process has at most one arena and never frees it,
// because a thread may hold a part of it for as long as the thread lives.

#ifndef PROFCTL_AGENT_RECORD_ARENA_H_
#define PROFCTL_AGENT_RECORD_ARENA_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "agent/record/record.h"
#include "agent/record/slot_pool.h"

namespace profctl::agent {

// One thread's records, as a chain of buffers. It runs on from capture to capture, and a span
// whose begin is in it always gets its end there, so starting and stopping cannot break nesting.
struct alignas(64) ThreadLog {
  enum class State : uint8_t { kFree, kLive, kExited };

  static constexpr uint64_t kDepthMask = 0xffff;

  // Only the thread writes these. Storing the cursor with release publishes the records before it.
  std::atomic<Word*> cursor;
  // The log's serial number, then the number of open spans. It doubles as the innermost span's
  // handle, so that one comparison proves that an end belongs here.
  uint64_t top;
  std::atomic<uint64_t> dropped_buffers_full;
  std::atomic<uint64_t> dropped_too_deep;

  // The thread sets these before it stores kLive, and `exit_ticks` before kExited.
  std::atomic<State> state;
  uint32_t tid;
  uint32_t first_buffer;
  uint64_t first_ticks;
  uint64_t exit_ticks;
  char name[16];
};

// The ticks at which a span ended, as a Word whose code counts the slot's uses. The ticks are 0
// while it is open.
using AsyncSlot = std::atomic<Word>;

// Each function allocates before it takes buffers, so that a failed allocation loses none.
struct Arena {
  explicit Arena(size_t buffer_bytes);

  bool ok() const { return buffers.ok() && logs.ok() && async_slots.ok(); }

  // Faults in the buffers that threads will take first. Call this and ReleaseBuffers only while
  // nothing records, since they empty the pool for a moment.
  void WarmBuffers();
  // Gives the memory of every free buffer back to the kernel.
  void ReleaseBuffers();

  // Takes about `bytes` of buffers out of the pool and releases their memory, replacing any earlier
  // reservation. Only the drain's thread calls it.
  void SetAside(size_t bytes);

  SlotPool<Buffer> buffers;
  SlotPool<ThreadLog> logs;
  SlotPool<AsyncSlot> async_slots;
  // Events dropped by threads that could not get a first buffer.
  std::atomic<uint64_t> dropped_without_log = 0;
  // Ends of spans that were no longer open, or were open on another thread.
  std::atomic<uint64_t> ends_out_of_order = 0;
  std::vector<uint32_t> set_aside;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_RECORD_ARENA_H_
