// The calling thread's side of recording: finding its log, and room in it. Nothing here blocks or
// allocates.

#ifndef PROFCTL_AGENT_RECORD_THIS_THREAD_H_
#define PROFCTL_AGENT_RECORD_THIS_THREAD_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "agent/record/arena.h"
#include "agent/record/record.h"

namespace profctl::agent {

// Until a thread first records, this points to a log with no room, so the fast path needs no test
// for null. The initial-exec model makes reading it one instruction in a shared library too.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local ThreadLog* this_thread_log;

// Follows threads' exits and the process's forks from now on. Call it once, before InstallArena.
absl::Status WatchExitsAndForks();

// Lets threads record into `arena`. Call it once per process.
void InstallArena(Arena& arena);

// Null before InstallArena, and in a forked child.
Arena* InstalledArena();

// Whether this process was forked after WatchExitsAndForks. Recording is permanently off in such a
// child, and the threads and locks that it inherited must not be touched.
bool InForkedChild();

// Whether a record of `words` fits at `cursor` and leaves room for the end of every open span, of
// one more, and for the link to the next buffer. So ending a span never fails.
inline bool HasRoom(const Word* cursor, size_t words, size_t depth) {
  const size_t used = (reinterpret_cast<uintptr_t>(cursor) / sizeof(Word)) % kBufferWords;
  return used + words + depth + 2 <= kBufferWords;
}

// Whether `span` is the handle of one of the log's open spans.
inline bool IsOpenIn(const ThreadLog& log, uint64_t span) {
  return (span | ThreadLog::kDepthMask) == (log.top | ThreadLog::kDepthMask) &&
         (span & ThreadLog::kDepthMask) != 0 && span <= log.top;
}

// Returns where this thread can write a record of `words`, in this_thread_log. If there is no such
// place, it counts the event as dropped and returns null.
Word* MakeRoom(size_t words, bool opens_span);

// Counts an event that was dropped because something other than a buffer was full.
void CountDroppedEvent();

// Counts the end of a span that is not open on this thread.
void CountEndOutOfOrder();

// Publishes the record that ends at `end` and begins a span. Returns the span's handle.
inline uint64_t PublishBegin(ThreadLog& log, Word* end) {
  log.cursor.store(end, std::memory_order_release);
  return ++log.top;
}

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_RECORD_THIS_THREAD_H_
