// The event model. Everything that a worker records is a span or an instant, with a kind, a name
// and arguments, on a track. Readers hand events out in batches.

#ifndef PROFCTL_TRACE_EVENT_H_
#define PROFCTL_TRACE_EVENT_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "trace/args.h"

namespace profctl::trace {

// The values are part of the file format.
enum class Kind : uint8_t {
  kSpan = 0,
  kPhase = 1,       // A part of a step.
  kStep = 2,        // Named kStepName. Has kStepArg.
  kCollective = 3,  // Has kGroupArg and kSequenceArg; a send or a receive also kPeerArg.
  kCounter = 4,     // An instant. Has kValueArg.
  kMarker = 5,      // An instant.
};
inline constexpr uint8_t kKindCount = 6;

inline constexpr std::string_view kStepName = "step";
inline constexpr std::string_view kStepArg = "step";          // int64_t
inline constexpr std::string_view kGroupArg = "group";        // text
inline constexpr std::string_view kSequenceArg = "sequence";  // int64_t
inline constexpr std::string_view kPeerArg = "peer";          // int64_t
inline constexpr std::string_view kValueArg = "value";        // double

constexpr bool IsInstant(Kind kind) { return kind == Kind::kCounter || kind == Kind::kMarker; }

// "span", "phase", "step", "collective", "counter" or "marker".
constexpr std::string_view KindName(Kind kind) {
  constexpr std::string_view kNames[kKindCount] = {"span",       "phase",   "step",
                                                   "collective", "counter", "marker"};
  return kNames[static_cast<uint8_t>(kind)];
}

// A capture asks for a set of categories, as a bit mask.
inline constexpr uint32_t kStepCategory = 1;
inline constexpr uint32_t kKernelCategory = 2;
inline constexpr uint32_t kInstantCategory = 4;  // Part of every capture.
inline constexpr uint32_t kAllCategories = kStepCategory | kKernelCategory | kInstantCategory;

constexpr uint32_t CategoryOf(Kind kind) {
  if (IsInstant(kind)) return kInstantCategory;
  return kind == Kind::kSpan ? kKernelCategory : kStepCategory;
}

// Spans nest at most this deep on one track.
inline constexpr size_t kMaxDepth = 256;

struct Name {
  Kind kind = Kind::kSpan;
  std::string_view text;  // The user's bytes: any, NULs and bad UTF-8 included.
};

// A thread, or a lane that holds spans which end on another thread. Spans on one track nest.
struct Track {
  uint64_t id = 0;   // Unique in the worker, unlike `tid`, which the kernel reuses. Never 0.
  uint32_t tid = 0;  // 0 for a lane.
  std::string_view name;
};

struct Event {
  int64_t start_ns = 0;
  int64_t end_ns = 0;   // The same as start_ns for an instant.
  int64_t self_ns = 0;  // The duration less that of the spans directly inside.
  Args args;
  uint32_t name = 0;   // An index into the batch's names.
  uint32_t track = 0;  // An index into the batch's tracks.
  uint16_t depth = 0;  // The number of spans around it.
  // The span reaches past that edge of what was read, and its time there is the edge's.
  bool cut_start = false;
  bool cut_end = false;
  // The enclosing span has the same start_ns. A format that needs outer spans before inner ones
  // at equal times must hold this one back until that span has come.
  bool starts_with_parent = false;

  int64_t duration_ns() const { return end_ns - start_ns; }
  bool cut() const { return cut_start || cut_end; }
};

// Some of one worker's events. On each track, within and across batches, events come in the order
// in which they ended, so a span comes after everything inside it. The tables may hold entries
// that no event uses, and the same name or track more than once. Every view in a batch is valid
// until the next one is read.
struct EventBatch {
  size_t worker = 0;  // An index into CaptureInfo::workers.
  std::vector<Name> names;
  std::vector<Track> tracks;
  std::vector<Event> events;
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_EVENT_H_
