// Per-op detail and memory, for C++17. A capture switches each kind on by itself, and what is off
// is not evaluated.
//
//   PROFCTL_OP(op, "matmul");
//   PROFCTL_OP_INPUT(op, "float32", {m, k});
//   PROFCTL_OP_FLOPS(op, 2 * m * k * n);
//   { PROFCTL_OP_COMPUTE(op); Multiply(); }
//   PROFCTL_OP_OUTPUT(op, "float32", product.shape());
//
// An op is used on the thread that declared it. <profctl/profctl.h> includes this header.

#ifndef PROFCTL_OP_H_
#define PROFCTL_OP_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <string_view>

#include "profctl/c_api.h"
#include "profctl/internal/calls.h"

// PROFCTL_OP(variable, name, key, value, ...) is PROFCTL_SPAN_DYNAMIC, and declares a profctl::Op
// for the macros below. With --stack, the op has this file and line.
#define PROFCTL_OP(op, ...)                                                            \
  [[maybe_unused]] ::profctl::Op op(                                                   \
      PROFCTL_INTERNAL_ON(PROFCTL_KIND_SPAN)                                           \
          ? ::profctl::internal::BeginOp(__FILE__ ":" PROFCTL_INTERNAL_TEXT(__LINE__), \
                                         __VA_ARGS__)                                  \
          : 0)

// With --shapes: (op, type, dimensions). The dimensions are a braced list or any container of
// integers. An output may add the profctl::Block that holds it.
#define PROFCTL_OP_INPUT(op, ...) \
  PROFCTL_INTERNAL_DETAIL(op, PROFCTL_KIND_SHAPES, Input, __VA_ARGS__)
#define PROFCTL_OP_OUTPUT(op, ...) \
  PROFCTL_INTERNAL_DETAIL(op, PROFCTL_KIND_SHAPES, Output, __VA_ARGS__)

// With --flops: (op, count).
#define PROFCTL_OP_FLOPS(op, ...) \
  PROFCTL_INTERNAL_DETAIL(op, PROFCTL_KIND_FLOPS, Flops, __VA_ARGS__)

// With --modules: (op, path), such as "encoder.layer3.attention".
#define PROFCTL_OP_MODULE(op, ...) \
  PROFCTL_INTERNAL_DETAIL(op, PROFCTL_KIND_MODULES, Module, __VA_ARGS__)

// With --stack: (op, text), a frame to a line, such as an interpreter's stack.
#define PROFCTL_OP_STACK(op, ...) \
  PROFCTL_INTERNAL_DETAIL(op, PROFCTL_KIND_STACK, Stack, __VA_ARGS__)

// With --memory: (op, block) for a profctl::Block that the op keeps alive.
#define PROFCTL_OP_REFERENCE(op, ...) \
  PROFCTL_INTERNAL_DETAIL(op, PROFCTL_KIND_MEMORY, Reference, __VA_ARGS__)

// With --memory: (op, temporary_bytes, persistent_bytes).
#define PROFCTL_OP_MEMORY(op, ...) \
  PROFCTL_INTERNAL_DETAIL(op, PROFCTL_KIND_MEMORY, Memory, __VA_ARGS__)

// (op, time) for the profctl::Now() at which the op was queued, on any thread.
#define PROFCTL_OP_SCHEDULED(op, ...) \
  PROFCTL_INTERNAL_DETAIL(op, PROFCTL_KIND_SPAN, Scheduled, __VA_ARGS__)

// The rest of the scope is the op's computing, as opposed to its setting up and cleaning up.
#define PROFCTL_OP_COMPUTE(op) \
  ::profctl::internal::ComputeScope PROFCTL_INTERNAL_VARIABLE((op).span())

namespace profctl {

struct Block {
  std::string_view allocator;
  const void* address = nullptr;
  size_t bytes = 0;
};

inline namespace PROFCTL_INTERNAL_VARIANT {

class Op {
 public:
  explicit Op(profctl_span span) noexcept : span_(span) {}
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;
  ~Op() {
    if constexpr (internal::kEnabled) {
      if (span_ != 0) profctl_span_end(span_);
    }
  }

  // The op's handle for the C interface, or 0 if the op is not being recorded.
  profctl_span span() const noexcept { return span_; }

 private:
  profctl_span span_;
};

// The current time for PROFCTL_OP_SCHEDULED, in nanoseconds from an arbitrary origin.
inline int64_t Now() noexcept {
  if constexpr (internal::kEnabled) return profctl_now();
  return 0;
}

// With --memory, these build the allocator's timeline, and charge the block to the innermost span
// that is open on this thread. Give both the same size. They may be called inside an allocator.
inline void RecordAllocation([[maybe_unused]] std::string_view allocator,
                             [[maybe_unused]] const void* address,
                             [[maybe_unused]] size_t bytes) noexcept {
  if constexpr (internal::kEnabled) {
    if (PROFCTL_INTERNAL_ON(PROFCTL_KIND_MEMORY))
      profctl_allocation(internal::Text(allocator), address, static_cast<int64_t>(bytes));
  }
}

inline void RecordDeallocation([[maybe_unused]] std::string_view allocator,
                               [[maybe_unused]] const void* address,
                               [[maybe_unused]] size_t bytes) noexcept {
  if constexpr (internal::kEnabled) {
    if (PROFCTL_INTERNAL_ON(PROFCTL_KIND_MEMORY))
      profctl_allocation(internal::Text(allocator), address, -static_cast<int64_t>(bytes));
  }
}

}  // namespace PROFCTL_INTERNAL_VARIANT

// Nothing from here on is public.

#define PROFCTL_INTERNAL_TEXT2(number) #number
#define PROFCTL_INTERNAL_TEXT(number) PROFCTL_INTERNAL_TEXT2(number)
#define PROFCTL_INTERNAL_DETAIL(op, kind, function, ...)         \
  (PROFCTL_INTERNAL_ON(kind) && (op).span() != 0                 \
       ? ::profctl::internal::function((op).span(), __VA_ARGS__) \
       : static_cast<void>(0))

namespace internal {
inline namespace PROFCTL_INTERNAL_VARIANT {

template <typename... Arguments>
profctl_span BeginOp(const char* source, const Arguments&... arguments) {
  const profctl_span span = BeginDynamic(PROFCTL_KIND_SPAN, arguments...);
  profctl_op_source(span, Text(source));
  return span;
}

// Dimensions of any integer types.
class Shape {
 public:
  struct Dimension {
    template <typename Integer>
    // NOLINTNEXTLINE(google-explicit-constructor)
    Dimension(Integer value) : size(static_cast<int64_t>(value)) {}
    int64_t size;
  };

  Shape(std::initializer_list<Dimension> dimensions) {
    for (const Dimension dimension : dimensions) Add(dimension);
  }
  template <typename Container, typename = decltype(std::begin(std::declval<const Container&>()))>
  Shape(const Container& dimensions) {  // NOLINT(google-explicit-constructor)
    for (const auto& dimension : dimensions) Add(dimension);
  }

  const int64_t* data() const { return sizes_; }
  size_t size() const { return count_; }

 private:
  void Add(Dimension dimension) {
    if (count_ < std::size(sizes_)) sizes_[count_++] = dimension.size;
  }

  int64_t sizes_[PROFCTL_MAX_DIMENSIONS + 1] = {};  // One spare, to detect too many.
  size_t count_ = 0;
};

inline profctl_block ToBlock(const Block& block) {
  return {Text(block.allocator), block.address, block.bytes};
}

inline void Input(profctl_span op, std::string_view type, const Shape& shape) {
  profctl_op_input(op, Text(type), shape.data(), shape.size());
}
inline void Output(profctl_span op, std::string_view type, const Shape& shape,
                   const Block& block = {}) {
  const profctl_block fields = ToBlock(block);
  profctl_op_output(op, Text(type), shape.data(), shape.size(),
                    block.address != nullptr ? &fields : nullptr);
}
template <typename Number>
void Flops(profctl_span op, Number count) {
  profctl_op_flops(op, count > 0 ? static_cast<uint64_t>(count) : 0);
}
inline void Module(profctl_span op, std::string_view path) { profctl_op_module(op, Text(path)); }
inline void Stack(profctl_span op, std::string_view text) { profctl_op_stack(op, Text(text)); }
inline void Reference(profctl_span op, const Block& block) {
  const profctl_block fields = ToBlock(block);
  profctl_op_reference(op, &fields);
}
inline void Memory(profctl_span op, size_t temporary_bytes, size_t persistent_bytes) {
  profctl_op_memory(op, temporary_bytes, persistent_bytes);
}
inline void Scheduled(profctl_span op, int64_t time) { profctl_op_scheduled(op, time); }

class ComputeScope {
 public:
  explicit ComputeScope(profctl_span op) noexcept : op_(op) {
    if constexpr (kEnabled) {
      if (op_ != 0) profctl_op_compute_begin(op_);
    }
  }
  ComputeScope(const ComputeScope&) = delete;
  ComputeScope& operator=(const ComputeScope&) = delete;
  ~ComputeScope() {
    if constexpr (kEnabled) {
      if (op_ != 0) profctl_op_compute_end(op_);
    }
  }

 private:
  profctl_span op_;
};

}  // namespace PROFCTL_INTERNAL_VARIANT
}  // namespace internal
}  // namespace profctl

#endif  // PROFCTL_OP_H_
