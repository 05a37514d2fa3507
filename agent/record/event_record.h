// Records an event whose name or arguments have to be copied: anything but a plain span with a
// literal name. What does not fit in kMaxEventBytes is cut, and the text says so.

#ifndef PROFCTL_AGENT_RECORD_EVENT_RECORD_H_
#define PROFCTL_AGENT_RECORD_EVENT_RECORD_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "profctl/c_api.h"
#include "trace/model/event.h"

namespace profctl::agent {

// The limit for a name, a key or a text value.
inline constexpr size_t kMaxTextBytes = 1024;

// The key of the argument that counts the arguments which did not fit.
inline constexpr std::string_view kCutArgsArg = "[arguments cut]";

inline std::string_view View(profctl_text text) {
  return text.data != nullptr ? std::string_view(text.data, text.size) : std::string_view();
}

inline profctl_text ToText(std::string_view text) { return {text.data(), text.size()}; }

inline trace::Kind SpanKind(uint32_t api_kind) {
  if (api_kind == PROFCTL_KIND_VERBOSE) return trace::Kind::kVerboseSpan;
  return api_kind == PROFCTL_KIND_PHASE ? trace::Kind::kPhase : trace::Kind::kSpan;
}

inline profctl_arg IntArg(std::string_view key, int64_t value) {
  return {ToText(key), PROFCTL_ARG_INT, {.int_value = value}};
}
inline profctl_arg UintArg(std::string_view key, uint64_t value) {
  return {ToText(key), PROFCTL_ARG_UINT, {.uint_value = value}};
}
inline profctl_arg TextArg(std::string_view key, profctl_text value) {
  return {ToText(key), PROFCTL_ARG_TEXT, {.text_value = value}};
}

// Copies `text` to `out`, or as much as fits in `room` with a note of its size, and returns the
// end. `room` is at least kMinTextRoom.
inline constexpr size_t kMinTextRoom = 48;
char* CopyOrCut(std::string_view text, size_t room, char* out);

// Begins a span or makes an instant, if its category is being recorded. Returns a span's handle,
// and otherwise 0.
profctl_span RecordEvent(const trace::Name& name, std::span<const profctl_arg> args);

// Like RecordEvent, for a span that may end on any thread. With `began_earlier`, it starts just
// before spans were switched on, so that a capture shows it as cut.
profctl_async_span RecordOnLane(const trace::Name& name, std::span<const profctl_arg> args,
                                bool began_earlier = false);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_RECORD_EVENT_RECORD_H_
