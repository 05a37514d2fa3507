// What a thread writes into its buffer. A record starts with one word: a code in the low 16 bits
// and, above it, the low 48 bits of the ticks, which the drain completes from its own reading.

#ifndef PROFCTL_AGENT_RECORD_RECORD_H_
#define PROFCTL_AGENT_RECORD_RECORD_H_

#include <cstddef>
#include <cstdint>

#include "trace/model/event.h"

namespace profctl::agent {

using Word = uint64_t;

enum Code : uint16_t {
  kEndCode = 0,
  kNextBufferCode = 1,  // Holds a buffer's index in place of ticks. The records go on there.
  kEventCode = 2,       // Followed by an EventHeader, the name and the arguments.
  kCutCode = 3,         // Closes a span that was still open when the one around it ended.
  kFirstSiteCode = 4,   // From here on: begins a span at the call site with this id.
};

inline constexpr int kCodeBits = 16;

constexpr Word MakeWord(uint32_t code, uint64_t ticks) { return (ticks << kCodeBits) | code; }
constexpr uint32_t CodeOf(Word word) { return static_cast<uint16_t>(word); }

struct EventHeader {
  // The slot's index plus one, for a span that ends on another thread. Otherwise 0.
  uint32_t async_slot : 31;
  uint32_t began_earlier : 1;  // Such a span was open already when spans were switched on.
  uint32_t name_bytes : 12;
  uint32_t args_bytes : 12;
  uint32_t kind : 8;

  size_t words() const { return 2 + ((name_bytes + args_bytes + sizeof(Word) - 1) / sizeof(Word)); }
};
static_assert(sizeof(EventHeader) == sizeof(Word));

// One page. A thread that goes idle keeps its buffer, so 5,000 threads hold 20 MB. A thread
// changes buffers once in about 250 spans, which is too cheap to justify larger ones for busy
// threads. With a single size, idle threads cannot starve the others.
inline constexpr size_t kBufferWords = 512;
struct alignas(kBufferWords * sizeof(Word)) Buffer {
  Word words[kBufferWords];
};

// The limit for a name and its arguments together, chosen so that they fit in a buffer at any
// depth.
inline constexpr size_t kMaxEventBytes = 2000;
static_assert(2 + (kMaxEventBytes / sizeof(Word)) + trace::kMaxDepth + 2 <= kBufferWords);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_RECORD_RECORD_H_
