#include "agent/record/op_detail.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <functional>
#include <span>

#include "agent/bridge/bridge.h"
#include "agent/record/event_record.h"
#include "agent/record/this_thread.h"
#include "base/system_clock.h"
#include "trace/model/op_keys.h"

static_assert(PROFCTL_KIND_VERBOSE == profctl::trace::kExtendedCategory &&
              PROFCTL_KIND_MEMORY == profctl::trace::kMemoryCategory &&
              PROFCTL_KIND_SHAPES == profctl::trace::kShapesCategory &&
              PROFCTL_KIND_STACK == profctl::trace::kStackCategory &&
              PROFCTL_KIND_FLOPS == profctl::trace::kFlopsCategory &&
              PROFCTL_KIND_MODULES == profctl::trace::kModulesCategory);

namespace profctl::agent {
namespace {

// Adds `args` to a span that is open on this thread. If `moment` is not empty, it adds the current
// time under that name instead.
template <typename... Args>
void AddDetail(profctl_span op, uint32_t kind, std::string_view moment, const Args&... args) {
  const ThreadLog& log = *this_thread_log;
  if (profctl_is_recording(kind) == 0 || !IsOpenIn(log, op)) return;
  const profctl_arg all[] = {UintArg(trace::kOutwardArg, log.top - op), args...};
  RecordEvent({trace::Kind::kDetail, moment}, all);
}

profctl_arg AddressArg(const void* address) {
  return UintArg(trace::kAddressArg, reinterpret_cast<uintptr_t>(address));
}

// Formats a tensor's type and shape, such as "float32[64,128]".
class TensorText {
 public:
  TensorText(profctl_text type, std::span<const int64_t> dimensions) {
    char* out = CopyOrCut(View(type), kMaxTypeBytes, bytes_);
    *out++ = '[';
    for (size_t i = 0; i < dimensions.size() && i <= PROFCTL_MAX_DIMENSIONS; ++i) {
      if (i > 0) *out++ = ',';
      out = i < PROFCTL_MAX_DIMENSIONS ? std::to_chars(out, out + kMaxDigits, dimensions[i]).ptr
                                       : std::fill_n(out, 3, '.');
    }
    *out++ = ']';
    size_ = out - bytes_;
  }

  profctl_text text() const { return {bytes_, size_}; }

 private:
  static constexpr size_t kMaxTypeBytes = 64;
  static constexpr size_t kMaxDigits = 20;

  char bytes_[kMaxTypeBytes + ((PROFCTL_MAX_DIMENSIONS + 1) * (kMaxDigits + 1))];
  size_t size_;
};

// Relaxed throughout: each count stands alone, and its additions have one order whatever the
// threads' clocks say. That order is what makes the peak exact.
struct Allocator {
  std::atomic<uint64_t> key;
  std::atomic<int64_t> in_use;
};
constinit Allocator allocators[256];

// Null if the table is full.
Allocator* FindAllocator(std::string_view name) {
  const uint64_t key = std::hash<std::string_view>()(name) | 1;
  for (size_t probe = 0; probe < std::size(allocators); ++probe) {
    Allocator& allocator = allocators[((key >> 32) + probe) % std::size(allocators)];
    uint64_t found = allocator.key.load(std::memory_order_relaxed);
    if (found == 0 && allocator.key.compare_exchange_strong(found, key, std::memory_order_relaxed))
      found = key;
    if (found == key) return &allocator;
  }
  return nullptr;
}

}  // namespace

void ResetAllocators() {
  for (Allocator& allocator : allocators) allocator.in_use.store(0, std::memory_order_relaxed);
}

}  // namespace profctl::agent

namespace agent = profctl::agent;
namespace trace = profctl::trace;
using agent::AddDetail;
using agent::IntArg;
using agent::TextArg;

void profctl_op_input(profctl_span op, profctl_text type, const int64_t* dimensions,
                      size_t count) noexcept {
  const agent::TensorText tensor(type, {dimensions, count});
  AddDetail(op, PROFCTL_KIND_SHAPES, {}, TextArg(trace::kInputArg, tensor.text()));
}

void profctl_op_output(profctl_span op, profctl_text type, const int64_t* dimensions, size_t count,
                       const profctl_block* block) noexcept {
  const agent::TensorText tensor(type, {dimensions, count});
  const profctl_arg output = TextArg(trace::kOutputArg, tensor.text());
  if (block == nullptr) return AddDetail(op, PROFCTL_KIND_SHAPES, {}, output);
  AddDetail(op, PROFCTL_KIND_SHAPES, {}, output, TextArg(trace::kOutputBlockArg, block->allocator),
            agent::AddressArg(block->address), IntArg(trace::kBytesArg, block->bytes));
}

void profctl_op_flops(profctl_span op, uint64_t count) noexcept {
  AddDetail(op, PROFCTL_KIND_FLOPS, {}, agent::UintArg(trace::kFlopsArg, count));
}

void profctl_internal_op_scalars(profctl_span op, profctl_text scalars) noexcept {
  AddDetail(op, PROFCTL_KIND_SHAPES, {}, TextArg(trace::kScalarsArg, scalars));
}

void profctl_op_module(profctl_span op, profctl_text path) noexcept {
  AddDetail(op, PROFCTL_KIND_MODULES, {}, TextArg(trace::kModuleArg, path));
}

void profctl_op_source(profctl_span op, profctl_text location) noexcept {
  AddDetail(op, PROFCTL_KIND_STACK, {}, TextArg(trace::kSourceArg, location));
}

void profctl_op_stack(profctl_span op, profctl_text stack) noexcept {
  AddDetail(op, PROFCTL_KIND_STACK, {}, TextArg(trace::kStackArg, stack));
}

void profctl_op_reference(profctl_span op, const profctl_block* block) noexcept {
  if (block == nullptr) return;
  AddDetail(op, PROFCTL_KIND_MEMORY, {}, TextArg(trace::kReferenceArg, block->allocator),
            agent::AddressArg(block->address), IntArg(trace::kBytesArg, block->bytes));
}

void profctl_op_memory(profctl_span op, size_t temporary_bytes, size_t persistent_bytes) noexcept {
  AddDetail(op, PROFCTL_KIND_MEMORY, {}, IntArg(trace::kTemporaryBytesArg, temporary_bytes),
            IntArg(trace::kPersistentBytesArg, persistent_bytes));
}

int64_t profctl_now() noexcept { return profctl::MonotonicNs(); }

void profctl_op_scheduled(profctl_span op, int64_t time) noexcept {
  if (time <= 0) return;  // The caller never set it.
  AddDetail(op, PROFCTL_KIND_SPAN, trace::kScheduledArg,
            IntArg(trace::kDurationArg, profctl_now() - time));
}

void profctl_op_compute_begin(profctl_span op) noexcept {
  AddDetail(op, PROFCTL_KIND_SPAN, trace::kComputeStartArg);
}

void profctl_op_compute_end(profctl_span op) noexcept {
  AddDetail(op, PROFCTL_KIND_SPAN, trace::kComputeEndArg);
}

void profctl_allocation(profctl_text allocator, const void* address, int64_t bytes) noexcept {
  if (profctl_is_recording(PROFCTL_KIND_MEMORY) == 0) return;
  agent::Allocator* found = agent::FindAllocator(agent::View(allocator));
  if (found == nullptr) return agent::CountDroppedEvent();
  const uint64_t before = found->in_use.fetch_add(bytes, std::memory_order_relaxed);
  const profctl_arg args[] = {IntArg(trace::kBytesArg, bytes), agent::AddressArg(address),
                              IntArg(trace::kInUseArg, before + bytes)};
  agent::RecordEvent({trace::Kind::kAllocation, agent::View(allocator)}, args);
}
