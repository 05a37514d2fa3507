#include "base/json_writer.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"

namespace profctl {
namespace {

// The bytes that JSON takes as they are.
constexpr std::array<bool, 256> kIsPlainByte = [] {
  std::array<bool, 256> plain{};
  for (int byte = ' '; byte <= '~'; ++byte) plain[byte] = byte != '"' && byte != '\\';
  return plain;
}();

void AppendCodeUnit(std::string& out, uint32_t unit) {
  absl::StrAppend(&out, "\\u", absl::Hex(unit, absl::kZeroPad4));
}

void AppendEscaped(std::string& out, std::string_view utf8, JsonStyle::Escape escape) {
  constexpr std::u32string_view kShortEscapes = U"\b\f\n\r\t";
  const bool ascii = escape == JsonStyle::Escape::kAscii;
  while (const std::optional<Utf8Character> character = FirstCharacter(utf8)) {
    const char32_t code = character->code;
    if (code == '"' || code == '\\') {
      out.append({'\\', utf8[0]});
    } else if (ascii && kShortEscapes.find(code) != std::u32string_view::npos) {
      out.append({'\\', "bfnrt"[kShortEscapes.find(code)]});
    } else if (ascii && code > 0xffff) {  // It takes a surrogate pair.
      AppendCodeUnit(out, 0xd800 + ((code - 0x10000) >> 10));
      AppendCodeUnit(out, 0xdc00 + (code & 0x3ff));
    } else if (code < ' ' || (ascii && code > '~') ||
               (code == '<' && escape == JsonStyle::Escape::kHtml)) {
      AppendCodeUnit(out, code);
    } else {
      out += utf8.substr(0, character->size);
    }
    utf8.remove_prefix(character->size);
  }
}

}  // namespace

void AppendJsonDouble(std::string& out, double value) {
  const std::string_view quote = std::isfinite(value) ? "" : "\"";
  absl::StrAppend(&out, quote, FormatDouble(value), quote);
}

JsonWriter& JsonWriter::Begin(char opening, char closing) {
  Separate();
  text_ += opening;
  closings_ += closing;
  last_ = Last::kBracket;
  return *this;
}

JsonWriter& JsonWriter::End() {
  const char closing = closings_.back();
  closings_.pop_back();
  if (last_ == Last::kValue && style_.indent > 0) BreakLine();
  text_ += closing;
  last_ = Last::kValue;
  return *this;
}

JsonWriter& JsonWriter::Key(std::string_view key) {
  Value(key);
  text_ += ':';
  if (style_.indent > 0) text_ += ' ';
  last_ = Last::kKey;
  return *this;
}

JsonWriter& JsonWriter::Value(std::string_view bytes) {
  Separate();
  text_ += '"';
  if (style_.escape != JsonStyle::Escape::kHtml &&
      std::ranges::all_of(bytes, [](uint8_t byte) { return kIsPlainByte[byte]; })) {
    text_ += bytes;
  } else {
    AppendEscaped(text_, ToValidUtf8(bytes), style_.escape);
  }
  text_ += '"';
  return *this;
}

JsonWriter& JsonWriter::Value(double value) {
  Separate();
  style_.append_double(text_, value);
  return *this;
}

JsonWriter& JsonWriter::Raw(std::string_view json) {
  Separate();
  text_ += json;
  return *this;
}

void JsonWriter::Reset(std::string_view prefix) {
  text_ = prefix;
  closings_.clear();
  last_ = Last::kKey;
}

void JsonWriter::Separate() {
  if (last_ == Last::kValue) text_ += ',';
  if (last_ != Last::kKey && style_.indent > 0) BreakLine();
  last_ = Last::kValue;
}

void JsonWriter::BreakLine() { text_.append("\n").append(closings_.size() * style_.indent, ' '); }

}  // namespace profctl
