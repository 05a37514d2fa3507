// The part of NCCL's profiler interface that the agent uses, in versions 4 (NCCL 2.27) and 5 (2.28
// and later). NCCL installs no header for it, so each plugin declares the layouts itself.

#ifndef PROFCTL_AGENT_SOURCES_NCCL_ABI_H_
#define PROFCTL_AGENT_SOURCES_NCCL_ABI_H_

#include <cstddef>
#include <cstdint>

namespace profctl::agent::nccl {

// An event's type, which is also its bit in the mask. A bit also brings the event's ancestors.
inline constexpr int kCollectiveEvent = 1 << 1;
inline constexpr int kTransferEvent = 1 << 2;
inline constexpr int kChannelEvent = 1 << 6;  // One channel's part of a kernel, with GPU times.
// Version 5 has these for the job's own calls. The first spans a group of the other two, which are
// the parents of the launches.
inline constexpr int kGroupCallEvent = 1 << 8;
inline constexpr int kCollectiveCallEvent = 1 << 9;
inline constexpr int kTransferCallEvent = 1 << 10;

// The state that gives a channel's end.
inline constexpr int kChannelStopState = 22;

inline constexpr int kSuccess = 0;

// `Type` is the only difference between the versions, in the fields that are declared here.
template <typename Type>
struct Descriptor {
  Type type;
  void* parent;
  int rank;
  union {
    struct {
      const char* function;
      size_t count;
      const char* datatype;
      int root;
      void* stream;
      bool graph_captured;
    } collective_call;
    struct {
      const char* function;
      size_t count;
      const char* datatype;
      void* stream;
      bool graph_captured;
    } transfer_call;
    struct {
      uint64_t sequence;
      const char* function;
      const void* send_buffer;
      void* receive_buffer;
      size_t count;
      int root;
      const char* datatype;
      uint8_t channels;
    } collective;
    struct {
      const char* function;
      void* buffer;
      const char* datatype;
      size_t count;
      int peer;
      uint8_t channels;
    } transfer;
    struct {
      uint8_t id;
      uint64_t gpu_ns;
    } channel;
  };
};

struct StateArgs {
  uint64_t gpu_ns;
};

template <typename Type, typename Init>
struct Profiler {
  const char* name;
  Init* init;
  int (*start_event)(void* context, void** handle, Descriptor<Type>* descriptor);
  int (*stop_event)(void* handle);
  int (*record_state)(void* handle, int state, StateArgs* args);
  int (*finalize)(void* context);
};

using ProfilerV4 = Profiler<uint8_t, int(void** context, int* mask, const char* name, uint64_t id,
                                         int nodes, int size, int rank, void* logger)>;
using ProfilerV5 = Profiler<uint64_t, int(void** context, uint64_t id, int* mask, const char* name,
                                          int nodes, int size, int rank, void* logger)>;

}  // namespace profctl::agent::nccl

#endif  // PROFCTL_AGENT_SOURCES_NCCL_ABI_H_
