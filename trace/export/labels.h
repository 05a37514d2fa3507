// The words that every format uses for the same things: tracks, cut spans, clocks and values.

#ifndef PROFCTL_TRACE_EXPORT_LABELS_H_
#define PROFCTL_TRACE_EXPORT_LABELS_H_

#include <string>
#include <string_view>

#include "trace/args.h"
#include "trace/capture_info.h"
#include "trace/event.h"

namespace profctl::trace {

// The argument that marks a cut span. Its value is CutLabel.
inline constexpr std::string_view kCutArg = "cut";

// The category of the events that report what the capture lacks, and the name of their track.
inline constexpr std::string_view kLossCategory = "loss";
inline constexpr std::string_view kLossTrack = "Missing from this capture";

// "start", "end" or "both". Empty for a whole span.
std::string_view CutLabel(const Event& event);

// "loader (tid 41)", or a lane's name. The result holds the user's bytes.
std::string TrackLabel(const Track& track);

// "clock error at most 31000 ns", or "nothing recorded".
std::string ClockLabel(const WorkerInfo& worker);

// A double keeps every digit and never looks like an integer: "2.0", "1e+300", "NaN", "-Infinity".
// Text is appended as it is.
void AppendValue(std::string& out, const ArgValue& value);

// ToValidUtf8, and NUL spelled `\x00` for readers that would take it as the end.
std::string ToNulFreeText(std::string_view bytes);

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_EXPORT_LABELS_H_
