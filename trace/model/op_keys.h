// The arguments in which a span carries per-op detail. They are part of the file format. A key may
// repeat, in the order in which the op gave them.

#ifndef PROFCTL_TRACE_MODEL_OP_KEYS_H_
#define PROFCTL_TRACE_MODEL_OP_KEYS_H_

#include <string_view>

namespace profctl::trace {

// A tensor as text: its type, then its dimensions, as "float32[64,128]" or, for a scalar,
// "int64[]".
inline constexpr std::string_view kInputArg = "input";
inline constexpr std::string_view kOutputArg = "output";
// Text, as Kineto writes it: a JSON list with a string for each argument, empty for a tensor.
inline constexpr std::string_view kScalarsArg = "Concrete Inputs";

// A block of memory is three arguments in a row: an allocator's name under one of these keys, then
// kAddressArg and kBytesArg.
inline constexpr std::string_view kOutputBlockArg = "output_block";  // Of the output before it.
inline constexpr std::string_view kReferenceArg = "reference";       // Kept alive by the op.

inline constexpr std::string_view kFlopsArg = "flops";                       // uint64_t
inline constexpr std::string_view kModuleArg = "module";                     // text
inline constexpr std::string_view kSourceArg = "source";                     // text: "file:line"
inline constexpr std::string_view kStackArg = "stack";                       // text
inline constexpr std::string_view kTemporaryBytesArg = "temporary_bytes";    // int64_t
inline constexpr std::string_view kPersistentBytesArg = "persistent_bytes";  // int64_t

// Text: the timeline_label of a node that was imported from a RunMetadata.
inline constexpr std::string_view kLabelArg = "timeline_label";

// Moments, as int64_t nanoseconds after the span's start_ns. The first is usually negative.
inline constexpr std::string_view kScheduledArg = "scheduled_ns";
inline constexpr std::string_view kComputeStartArg = "compute_start_ns";
inline constexpr std::string_view kComputeEndArg = "compute_end_ns";

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_MODEL_OP_KEYS_H_
