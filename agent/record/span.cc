// The hot path: a span with a literal name is two tick reads and two words in the thread's buffer.
// Its two functions make only tail calls, so that they need no stack frame.

#include <atomic>
#include <cstdint>

#include "agent/record/event_record.h"
#include "agent/record/site_table.h"
#include "agent/record/this_thread.h"
#include "agent/record/ticks.h"
#include "profctl/c_api.h"

static_assert(PROFCTL_KIND_PHASE == profctl::trace::kStepCategory &&
              PROFCTL_KIND_SPAN == profctl::trace::kKernelCategory &&
              PROFCTL_KIND_INSTANT == profctl::trace::kInstantCategory);

// Read with relaxed loads: a thread that sees a change late records one span more or less, and
// what else it needs it acquires through the arena.
constinit uint32_t profctl_recorded_kinds = 0;

namespace profctl::agent {
namespace {

// Handles a site's first span, a thread's first span, a full buffer, and machines without a TSC.
[[gnu::noinline]] profctl_span BeginSlowly(profctl_site* site, uint32_t kind, profctl_text name) {
  if (profctl_is_recording(kind) == 0) return 0;
  uint32_t id = __atomic_load_n(&site->id, __ATOMIC_ACQUIRE);
  if (id == 0) {
    // Two threads may both register the site. Either id then names it.
    id = RegisterSite({SpanKind(kind), View(name)});
    if (id == 0) return profctl_span_begin_dynamic(kind, name, nullptr, 0);
    __atomic_store_n(&site->id, id, __ATOMIC_RELEASE);
  }
  Word* cursor = MakeRoom(1, /*opens_span=*/true);
  if (cursor == nullptr) return 0;
  *cursor = MakeWord(id, ReadTicks());
  return PublishBegin(*this_thread_log, cursor + 1);
}

[[gnu::always_inline]] inline void EndInnermost(ThreadLog& log, Code code, uint64_t ticks) {
  // Relaxed: this thread is its only writer.
  Word* cursor = log.cursor.load(std::memory_order_relaxed);
  *cursor = MakeWord(code, ticks);
  log.cursor.store(cursor + 1, std::memory_order_release);
  --log.top;
}

// A fiber or a coroutine can end a span out of order, or on another thread. Spans must nest, so
// those still open inside it are cut, and their own ends are counted as lost when they come.
[[gnu::noinline]] void EndSlowly(ThreadLog& log, profctl_span span) {
  if (IsOpenIn(log, span)) {
    while (log.top != span) EndInnermost(log, kCutCode, ReadTicks());
    EndInnermost(log, kEndCode, ReadTicks());
  } else if (span != 0) {
    CountEndOutOfOrder();
  }
}

}  // namespace
}  // namespace profctl::agent

profctl_span profctl_span_begin(profctl_site* site, uint32_t kind, profctl_text name) noexcept {
  namespace agent = profctl::agent;
  agent::ThreadLog& log = *agent::this_thread_log;
  const uint32_t id = __atomic_load_n(&site->id, __ATOMIC_ACQUIRE);
  const size_t depth = log.top & agent::ThreadLog::kDepthMask;
  // Relaxed: this thread is its only writer.
  agent::Word* cursor = log.cursor.load(std::memory_order_relaxed);
  if (id == 0 || depth >= profctl::trace::kMaxDepth || !agent::HasRoom(cursor, 1, depth) ||
      profctl_is_recording(kind) == 0 || !agent::TicksAreTsc()) [[unlikely]] {
    return agent::BeginSlowly(site, kind, name);
  }
  *cursor = agent::MakeWord(id, agent::ReadTsc());
  return agent::PublishBegin(log, cursor + 1);
}

void profctl_span_end(profctl_span span) noexcept {
  namespace agent = profctl::agent;
  agent::ThreadLog& log = *agent::this_thread_log;
  if (span == log.top && agent::TicksAreTsc()) [[likely]] {
    agent::EndInnermost(log, agent::kEndCode, agent::ReadTsc());
  } else {
    agent::EndSlowly(log, span);
  }
}
