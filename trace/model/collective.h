// What a collective is, and how a capture holds collectives and the waits for them. The arguments
// are part of the file format.
//
// A Kind::kCollective is the host's part: the call, or the backend's range. Its members have the
// same kGroupArg and kSequenceArg. Sends to a peer and receives from it have kPeerArg, a rank of
// the job, and are numbered apart.
//
// A Kind::kGpuCollective is its run on the GPU, as the communication library reports it, on a track
// without a tid. It is named by its operation alone, and has kGroupArg, kGroupSizeArg, kBytesArg,
// kQueuedArg (from the host's call to its start) and kSequenceArg, which counts each operation of
// a group apart. A send or a receive has kPeerArg and kGroupRankArg, both places in the group.
//
// A Kind::kWait is on the thread that waits. kAwaitsArg says for what. Each collective that it
// awaits adds kGroupArg and then kSequenceArg; a send or a receive also kPeerArg and kSendsArg.

#ifndef PROFCTL_TRACE_MODEL_COLLECTIVE_H_
#define PROFCTL_TRACE_MODEL_COLLECTIVE_H_

#include <cstdint>
#include <string_view>

#include "trace/model/event.h"

namespace profctl::trace {

inline constexpr std::string_view kGroupRankArg = "group_rank";  // int64_t
inline constexpr std::string_view kSendsArg = "sends";           // bool
inline constexpr std::string_view kAwaitsArg = "awaits";         // text: one of the next two
inline constexpr std::string_view kAwaitsCollective = "collective";
inline constexpr std::string_view kAwaitsDevice = "device";

enum class Operation : uint8_t {
  kOther,
  kAllReduce,
  kAllGather,
  kReduceScatter,
  kAllToAll,
  kBarrier,
  kBroadcast,
  kReduce,
  kGather,
  kScatter,
  kSend,
  kReceive,
};

// What the end of a collective's span on the host means.
enum class SpanEnd : uint8_t {
  kDone,    // The collective is complete.
  kLate,    // It is complete, and its result may be in use already, as with gloo's threads.
  kQueued,  // It is only queued on a device, as with NCCL.
};

struct CollectiveType {
  // Reads any spelling: "all_reduce", "gloo:all_reduce", "MPI_Allreduce", "c10d::allreduce_". It is
  // slow, so call it for each name and not for each event.
  static CollectiveType Of(std::string_view name);

  // Whether no member can finish before every member has begun.
  bool needs_every_member() const {
    // On a device an all-to-all is sends and receives, and those with nothing to carry are skipped.
    if (operation == Operation::kAllToAll) return end != SpanEnd::kQueued;
    return operation >= Operation::kAllReduce && operation <= Operation::kBarrier;
  }
  // Whether one member has another part in it than the rest.
  bool has_root() const {
    return operation >= Operation::kBroadcast && operation <= Operation::kScatter;
  }

  Operation operation = Operation::kOther;
  SpanEnd end = SpanEnd::kDone;
};

// A send and its receive have the same sender and receiver. The default stands for a collective of
// a whole group.
struct Transfer {
  // Describes the transfer that the rank `own` recorded.
  static constexpr Transfer Of(Operation operation, int64_t own, int64_t peer) {
    return operation == Operation::kSend ? Transfer{own, peer, true} : Transfer{peer, own, false};
  }

  int64_t sender = -1;
  int64_t receiver = -1;
  bool sends = false;
};

// Whether a kernel exchanges data with other GPUs, and so may wait for them.
bool IsCommunicationKernel(const Name& name);

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_MODEL_COLLECTIVE_H_
