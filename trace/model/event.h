// The event model. Everything that a worker records is a span or an instant, with a kind, a name
// and arguments, on a track. Readers hand events out in batches.

#ifndef PROFCTL_TRACE_MODEL_EVENT_H_
#define PROFCTL_TRACE_MODEL_EVENT_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "trace/model/args.h"

namespace profctl::trace {

// The values are part of the file format.
enum class Kind : uint8_t {
  kSpan = 0,
  kPhase = 1,       // A part of a step.
  kStep = 2,        // Named kStepName. Has kStepArg.
  kCollective = 3,  // Has kGroupArg and kSequenceArg; a send or a receive also kPeerArg.
  kVerboseSpan = 4,
  // The kinds from here to kDetail are instants.
  kCounter = 5,  // Has kValueArg.
  kMarker = 6,
  kProcessCounter = 7,  // The same as a counter, about the whole process, on kProcessTrack.
  // Named by its allocator. Has kBytesArg, which is negative for a free, kAddressArg and kInUseArg.
  kAllocation = 8,
  // Named by its stack: function names, innermost first, with kFrameSeparator between. Has
  // kDurationArg, the CPU time that it stands for.
  kSample = 9,
  // The end of a stretch off the CPU, named kPreemptedName or kBlockedName. Has kDurationArg. With
  // kEstimatedArg it is instead the sum for the enclosing span, and has no place in time.
  kOffCpu = 10,
  // Adds its arguments to an open span. Decoding does that, so no batch holds one.
  kDetail = 11,
  // The next four are spans. trace/model/gpu.h has their arguments and tracks.
  kGpuKernel = 12,
  kGpuCopy = 13,  // A memory copy or set.
  kGpuCall = 14,  // A call into the GPU's runtime or driver.
  kNvtxRange = 15,
  kWait = 16,  // A span in which its thread only waits. trace/model/collective.h has its arguments.
  kGpuCounter = 17,     // An instant like kProcessCounter, about a GPU: see trace/model/gpu.h.
  kGpuCollective = 18,  // A span: a collective's run on a GPU. See trace/model/collective.h.
  // An instant, named by its stack like kSample, but taken by the clock and not by CPU time, so
  // also of a thread that is blocked. See trace/model/wall_sample.h.
  kWallSample = 19,
};
inline constexpr uint8_t kKindCount = 20;

inline constexpr std::string_view kStepName = "step";
inline constexpr std::string_view kStepArg = "step";          // int64_t
inline constexpr std::string_view kGroupArg = "group";        // text
inline constexpr std::string_view kSequenceArg = "sequence";  // int64_t
inline constexpr std::string_view kPeerArg = "peer";          // int64_t
// Of a collective: its caller goes on meanwhile, it was asked for so long before it began, and its
// group has so many members.
inline constexpr std::string_view kAsyncArg = "async";           // bool
inline constexpr std::string_view kQueuedArg = "queued_ns";      // int64_t
inline constexpr std::string_view kGroupSizeArg = "group_size";  // int64_t
inline constexpr std::string_view kValueArg = "value";           // double
inline constexpr std::string_view kBytesArg = "bytes";           // int64_t
inline constexpr std::string_view kAddressArg = "address";       // uint64_t
// int64_t: the allocator's net bytes after this event, over all threads, since recording began.
inline constexpr std::string_view kInUseArg = "in_use";
inline constexpr std::string_view kDurationArg = "duration_ns";  // int64_t
inline constexpr std::string_view kEstimatedArg = "estimated";   // bool
// A detail's first argument: how many spans out from the innermost its own is, as uint64_t. A
// detail with a name marks a moment, and adds that as an argument of that name; kDurationArg then
// says how long before the detail the moment was.
inline constexpr std::string_view kOutwardArg = "";

inline constexpr std::string_view kPreemptedName = "preempted";
inline constexpr std::string_view kBlockedName = "blocked";
inline constexpr char kFrameSeparator = '\n';
// The outermost frame of a stack that could not be followed to its end.
inline constexpr std::string_view kIncompleteFrame = "[incomplete]";

// A reader skips the events of a kind that it does not know, and for that it must know whether an
// end follows. So the file format fixes that from kind 16 on, odd kinds are instants and even kinds
// are spans.
constexpr bool IsLaterInstant(uint64_t kind) { return kind % 2 == 1; }

constexpr bool IsInstant(Kind kind) {
  return kind >= Kind::kWait ? IsLaterInstant(static_cast<uint64_t>(kind))
                             : kind >= Kind::kCounter && kind <= Kind::kDetail;
}

constexpr bool IsNamedByStack(Kind kind) {
  return kind == Kind::kSample || kind == Kind::kWallSample;
}

// A capture asks for a set of categories, as a bit mask.
inline constexpr uint32_t kStepCategory = 1;
inline constexpr uint32_t kKernelCategory = 2;
inline constexpr uint32_t kInstantCategory = 4;  // Part of every capture.
inline constexpr uint32_t kExtendedCategory = 8;
inline constexpr uint32_t kMemoryCategory = 16;
inline constexpr uint32_t kShapesCategory = 32;
inline constexpr uint32_t kStackCategory = 64;
inline constexpr uint32_t kFlopsCategory = 128;
inline constexpr uint32_t kModulesCategory = 256;
inline constexpr uint32_t kSampleCategory = 512;
// No kind has this category. It asks a framework's hooks to record its operators as spans.
inline constexpr uint32_t kOperatorCategory = 1024;
inline constexpr uint32_t kGpuCategory = 2048;
inline constexpr uint32_t kWallSampleCategory = 4096;
inline constexpr uint32_t kAllCategories = 8191;

struct KindInfo {
  std::string_view name;
  uint32_t category;
};
inline constexpr KindInfo kKinds[kKindCount] = {
    {"span", kKernelCategory},         {"phase", kStepCategory},
    {"step", kStepCategory},           {"collective", kStepCategory},
    {"verbose", kExtendedCategory},    {"counter", kInstantCategory},
    {"marker", kInstantCategory},      {"process_counter", kExtendedCategory},
    {"allocation", kMemoryCategory},   {"sample", kSampleCategory},
    {"off_cpu", kKernelCategory},      {"detail", kKernelCategory},
    {"gpu_kernel", kGpuCategory},      {"gpu_copy", kGpuCategory},
    {"gpu_call", kGpuCategory},        {"nvtx", kGpuCategory},
    {"wait", kStepCategory},           {"gpu_counter", kStepCategory},
    {"gpu_collective", kStepCategory}, {"wall_sample", kWallSampleCategory},
};

constexpr std::string_view KindName(Kind kind) { return kKinds[static_cast<uint8_t>(kind)].name; }
constexpr uint32_t CategoryOf(Kind kind) { return kKinds[static_cast<uint8_t>(kind)].category; }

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
  bool scheduled = false;  // All of its time off the CPU is known.
};

// The id of the track for what concerns the whole process. Its tid is 0, but it is no lane.
inline constexpr uint64_t kProcessTrack = ~uint64_t{0};

// The id of a lane that no file has, and that timelines add.
inline constexpr uint64_t kCriticalPathTrack = kProcessTrack - 1;

inline constexpr uint32_t kNoName = ~uint32_t{0};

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
  // Whether it is known how much of the span its thread was off the CPU. The rest it was running.
  bool has_split = false;
  uint32_t parent = kNoName;  // The enclosing span's name, as an index into the batch's names.
  int64_t preempted_ns = 0;   // These two include the spans inside.
  int64_t blocked_ns = 0;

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

#endif  // PROFCTL_TRACE_MODEL_EVENT_H_
