// Cuts a trace's JSON into its events and its other members, so that each can be parsed alone. A
// parser wants a whole, valid document in memory, and traces are large and often cut or damaged.
// Not thread-safe.

#ifndef PROFCTL_CONVERT_IMPORT_CHROME_JSON_FRAMER_H_
#define PROFCTL_CONVERT_IMPORT_CHROME_JSON_FRAMER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "convert/import/chrome/text_stream.h"

namespace profctl::trace::chrome {

constexpr bool IsSpace(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

constexpr bool FollowsValue(char c) { return c == ',' || c == ':' || c == '}' || c == ']'; }

// Whether a quote that `rest` follows ends its string, since some writers do not escape quotes.
// Returns nothing if it takes more text to tell.
inline std::optional<bool> EndsString(std::string_view rest) {
  while (!rest.empty() && IsSpace(rest[0])) rest.remove_prefix(1);
  if (!rest.empty() && FollowsValue(rest[0])) return true;
  // A string that runs into the next event was never closed.
  const size_t next = rest.find_first_of("\"{");
  if (next == std::string_view::npos) return std::nullopt;
  return rest[next] == '{';
}

class JsonFramer {
 public:
  struct Visitor {
    absl::FunctionRef<absl::Status(std::string_view text)> event;
    absl::FunctionRef<bool(std::string_view key)> wants;
    absl::FunctionRef<void(std::string_view key, std::string_view text)> member;
  };

  struct Outcome {
    bool has_events = false;  // The file has an array for events.
    bool cut_event = false;
    bool cut_object = false;  // A bare array needs no end, but an object does.
    bool stray_text = false;  // There is text outside the events, and reading stopped there.
  };

  JsonFramer(TextStream& stream, Visitor visitor) : stream_(stream), visitor_(visitor) {}

  // Fails at a limit, with a message that can follow the file's name.
  absl::StatusOr<Outcome> Run();

 private:
  static constexpr int kEnd = -1;

  void ReadEvents();
  void ReadMembers();
  // The next character that is no space.
  int Peek();
  // Returns nothing if the text ends first. The view lasts until the next call, and is whole only
  // if the value is kept.
  std::optional<std::string_view> TakeValue(bool keep);
  std::string_view TakeWord();
  std::optional<std::string_view> Take(size_t size);
  bool Refill();

  TextStream& stream_;
  Visitor visitor_;
  std::string text_;
  size_t at_ = 0;
  uint64_t dropped_ = 0;  // Bytes before text_.
  bool ended_ = false;
  absl::Status status_;
  Outcome outcome_;
};

}  // namespace profctl::trace::chrome

#endif  // PROFCTL_CONVERT_IMPORT_CHROME_JSON_FRAMER_H_
