#include "convert/export/encoding/json_args.h"

#include <cmath>
#include <concepts>
#include <cstdint>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "convert/export/encoding/labels.h"

namespace profctl::trace {
namespace {

template <typename T>
void WriteArgValue(T value, JsonWriter& json) {
  if constexpr (std::same_as<T, int64_t> || std::same_as<T, uint64_t>) {
    constexpr int64_t kLargestExact = (int64_t{1} << 53) - 1;
    if (std::cmp_less(value, -kLargestExact) || std::cmp_greater(value, kLargestExact)) {
      json.Value(absl::StrCat(value));
      return;
    }
  }
  json.Value(value);
}

}  // namespace

JsonStyle TypedJsonStyle() {
  return {.append_double = [](std::string& out, double value) {
    std::isfinite(value) ? AppendValue(out, value) : AppendJsonDouble(out, value);
  }};
}

void WriteArgs(const DistinctArgs& args, JsonWriter& json) {
  json.BeginObject();
  for (const auto& [key, value] : args.entries()) {
    json.Key(key);
    std::visit([&json](auto typed) { WriteArgValue(typed, json); }, value);
  }
  json.End();
}

}  // namespace profctl::trace
