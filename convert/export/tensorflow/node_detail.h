// Encodes the fields of a NodeExecStats (run_metadata.proto) that are messages: an op's memory, its
// outputs and the blocks that it keeps alive.

#ifndef PROFCTL_CONVERT_EXPORT_TENSORFLOW_NODE_DETAIL_H_
#define PROFCTL_CONVERT_EXPORT_TENSORFLOW_NODE_DETAIL_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "trace/stats/op_detail.h"
#include "trace/stats/span_memory.h"

namespace profctl::trace {

// Each function appends less than this, the second for a SpanMemory without a FreeIndex.
inline constexpr size_t kMaxNodeDetailBytes = 128 << 10;

// `output`, `referenced_tensor` and `memory_stats`. Tensors that do not fit are left out.
void AppendTensors(std::string& out, const OpDetail& detail);

// `memory`. A record's time plus `zero_wall_ns` is its time since the Unix epoch.
void AppendMemory(std::string& out, std::span<const AllocatorUse> uses, int64_t zero_wall_ns);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_EXPORT_TENSORFLOW_NODE_DETAIL_H_
