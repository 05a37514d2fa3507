// Writes JSON as a stream, with no document in memory. Strings may hold any bytes: those that are
// not UTF-8 are spelled as by ToValidUtf8, so strict parsers accept the result.
//
//   JsonWriter json;
//   json.BeginObject().Field("name", name).Field("ranks", ranks);
//   json.Key("gpus").Objects(gpus, [&](const Gpu& gpu) { json.Field("device", gpu.device); });
//   Print(json.End().text());
//
// Not thread-safe.

#ifndef PROFCTL_BASE_JSON_WRITER_H_
#define PROFCTL_BASE_JSON_WRITER_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace profctl {

// Appends the fewest digits that read back as `value`. JSON has no numbers for "NaN", "Infinity"
// and "-Infinity", so those are appended as strings.
void AppendJsonDouble(std::string& out, double value);

struct JsonStyle {
  enum class Escape : uint8_t {
    kMinimal,  // Only what JSON requires.
    kAscii,    // Also all that is not printable ASCII, so that no text can act on a terminal.
    kHtml,     // Also '<', so that no text can end a script element or open a comment.
  };

  Escape escape = Escape::kMinimal;
  size_t indent = 0;  // Spaces for each level. With 0, the output is one line with no spaces.
  void (*append_double)(std::string& out, double value) = AppendJsonDouble;
};

class JsonWriter {
 public:
  explicit JsonWriter(JsonStyle style = {}) : style_(style) {}

  JsonWriter& BeginObject() { return Begin('{', '}'); }
  JsonWriter& BeginArray() { return Begin('[', ']'); }
  // Ends the innermost object or array.
  JsonWriter& End();

  JsonWriter& Key(std::string_view key);

  JsonWriter& Null() { return Raw("null"); }
  JsonWriter& Value(std::string_view bytes);
  JsonWriter& Value(double value);
  template <std::integral Integer>
  JsonWriter& Value(Integer value) {
    if constexpr (std::same_as<Integer, bool>) {
      return Raw(value ? "true" : "false");
    } else {
      return Raw(absl::AlphaNum(value).Piece());
    }
  }
  // Writes null if the value is absent.
  template <typename T>
  JsonWriter& Value(const std::optional<T>& value) {
    return value ? Value(*value) : Null();
  }
  template <std::ranges::range Range>
    requires(!std::convertible_to<Range, std::string_view>)
  JsonWriter& Value(const Range& values) {
    BeginArray();
    for (const auto& value : values) Value(value);
    return End();
  }
  // Writes a value that is already JSON.
  JsonWriter& Raw(std::string_view json);

  template <typename T>
  JsonWriter& Field(std::string_view key, const T& value) {
    return Key(key).Value(value);
  }
  // Writes null in place of `value` unless `present` is true.
  template <typename T>
  JsonWriter& FieldOrNull(std::string_view key, bool present, const T& value) {
    return present ? Field(key, value) : Key(key).Null();
  }

  // Writes an array with an object for each item. `write_fields(item)` fills the object.
  template <typename Range, typename WriteFields>
  JsonWriter& Objects(const Range& items, WriteFields write_fields) {
    BeginArray();
    for (const auto& item : items) {
      BeginObject();
      write_fields(item);
      End();
    }
    return End();
  }

  const std::string& text() const { return text_; }

  // Starts another value in the same memory. Its text begins with `prefix`.
  void Reset(std::string_view prefix = "");

 private:
  // What was written last, which decides what must come before the next item.
  enum class Last : uint8_t { kKey, kBracket, kValue };

  JsonWriter& Begin(char opening, char closing);
  void Separate();
  void BreakLine();

  JsonStyle style_;
  std::string text_;
  std::string closings_;    // The bracket that ends each open object or array, outermost first.
  Last last_ = Last::kKey;  // Nothing comes before the first value, as after a key.
};

}  // namespace profctl

#endif  // PROFCTL_BASE_JSON_WRITER_H_
