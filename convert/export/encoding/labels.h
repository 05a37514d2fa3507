// The words that every format uses for the same things: tracks, cut spans, clocks and values.

#ifndef PROFCTL_CONVERT_EXPORT_ENCODING_LABELS_H_
#define PROFCTL_CONVERT_EXPORT_ENCODING_LABELS_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "trace/model/args.h"
#include "trace/model/capture_info.h"
#include "trace/model/event.h"

namespace profctl::trace {

// The argument that marks a cut span. Its value is CutLabel.
inline constexpr std::string_view kCutArg = "cut";

// The arguments that hold a span's split.
inline constexpr std::string_view kRunningArg = "running_ns";
inline constexpr std::string_view kPreemptedArg = "preempted_ns";
inline constexpr std::string_view kBlockedArg = "blocked_ns";

// The category of the events that report what the capture lacks, and the name of their track.
inline constexpr std::string_view kLossCategory = "loss";
inline constexpr std::string_view kLossTrack = "Missing from this capture";

// "start", "end" or "both". Empty for a whole span.
std::string_view CutLabel(const Event& event);

// "loader (tid 41)", "process", or a lane's name. The result holds the user's bytes.
std::string TrackLabel(const Track& track);

// "cpu bytes in use": the counter that follows an allocator.
std::string InUseLabel(std::string_view allocator);

// "clock error at most 31000 ns", "clock error unknown" or "nothing recorded".
std::string ClockLabel(const WorkerInfo& worker);

// A double keeps every digit and never looks like an integer: "2.0", "1e+300", "NaN", "-Infinity".
// Text is appended as it is.
void AppendValue(std::string& out, const ArgValue& value);

// ToValidUtf8, and NUL spelled `\x00` for readers that would take it as the end.
std::string ToNulFreeText(std::string_view bytes);

// Cuts valid UTF-8 between characters, to at most `max_bytes` and then "...".
std::string CutText(std::string text, size_t max_bytes);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_EXPORT_ENCODING_LABELS_H_
