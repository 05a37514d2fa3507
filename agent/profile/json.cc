#include "agent/profile/json.h"

#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "convert/export/encoding/json.h"

namespace profctl::profile {

std::string ToJson(const trace::ArgValue& value) {
  std::string json;
  trace::AppendJsonValue(json, value);
  if (std::holds_alternative<double>(value) && json.ends_with(".0")) json.resize(json.size() - 2);
  return json;
}

std::string ToJsonList(std::span<const std::string> texts) {
  const auto append = [](std::string* out, std::string_view text) { *out += ToJson(text); };
  return absl::StrCat("[", absl::StrJoin(texts, ",", append), "]");
}

}  // namespace profctl::profile
