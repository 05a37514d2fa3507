#include "convert/export/encoding/json.h"

#include <cmath>
#include <cstdint>
#include <variant>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "convert/export/encoding/labels.h"

namespace profctl::trace {
namespace {

bool SurvivesAsJsonNumber(const ArgValue& value) {
  constexpr int64_t kLargest = (int64_t{1} << 53) - 1;
  if (const auto* number = std::get_if<int64_t>(&value)) {
    return *number >= -kLargest && *number <= kLargest;
  }
  if (const auto* number = std::get_if<uint64_t>(&value)) return *number <= uint64_t{kLargest};
  if (const auto* number = std::get_if<double>(&value)) return std::isfinite(*number);
  return true;
}

}  // namespace

void AppendJsonString(std::string& out, std::string_view bytes) {
  out += '"';
  for (const char byte : ToValidUtf8(bytes)) {
    if (static_cast<uint8_t>(byte) < 0x20) {
      absl::StrAppend(&out, "\\u", absl::Hex(byte, absl::kZeroPad4));
      continue;
    }
    if (byte == '"' || byte == '\\') out += '\\';
    out += byte;
  }
  out += '"';
}

void AppendJsonValue(std::string& out, const ArgValue& value) {
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    AppendJsonString(out, *text);
    return;
  }
  const std::string_view quote = SurvivesAsJsonNumber(value) ? "" : "\"";
  out += quote;
  AppendValue(out, value);
  out += quote;
}

void AppendJsonObject(std::string& out, const DistinctArgs& args) {
  out += '{';
  std::string_view separator;
  for (const auto& [key, value] : args.entries()) {
    out += separator;
    separator = ",";
    AppendJsonString(out, key);
    out += ':';
    AppendJsonValue(out, value);
  }
  out += '}';
}

}  // namespace profctl::trace
