// Reads per-op detail back from a span's arguments. A user's own argument may have one of the keys
// in trace/model/op_keys.h, so one of another type or form is passed over.
//
//   OpDetail detail = ReadOpDetail(event.args);
//   for (const Tensor& input : detail.inputs) ...

#ifndef PROFCTL_TRACE_STATS_OP_DETAIL_H_
#define PROFCTL_TRACE_STATS_OP_DETAIL_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "trace/model/args.h"

namespace profctl::trace {

struct MemoryBlock {
  std::string_view allocator;
  uint64_t address = 0;
  int64_t bytes = 0;
};

struct Tensor {
  std::string_view text;  // "float32[64,128]"
  std::string_view type;
  // Absent where the list was cut. A dimension that is not known is negative.
  std::optional<std::vector<int64_t>> dimensions;
  std::optional<MemoryBlock> block;
};

std::optional<Tensor> ParseTensor(std::string_view text);

// The views are of the arguments' bytes.
struct OpDetail {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::vector<MemoryBlock> references;
  std::optional<int64_t> temporary_bytes;
  std::optional<int64_t> persistent_bytes;
  // These count from the span's start. With several compute parts, they are the first start and the
  // last end.
  std::optional<int64_t> scheduled_ns;
  std::optional<int64_t> compute_start_ns;
  std::optional<int64_t> compute_end_ns;
};

OpDetail ReadOpDetail(Args args);

// The sum of the counts that the span stated, if it stated any.
std::optional<uint64_t> ReadFlops(Args args);

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_STATS_OP_DETAIL_H_
