#include "convert/import/chrome/event_args.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "convert/import/chrome/numbers.h"
#include "trace/model/gpu.h"
#include "trace/model/op_keys.h"

namespace profctl::trace::chrome {
namespace {

// Maps C++'s type names, as either compiler spells them, to Python's.
std::string TypeName(std::string_view type) {
  constexpr std::pair<std::string_view, std::string_view> kNames[] = {
      {"float", "float32"},
      {"double", "float64"},
      {"c10::Half", "float16"},
      {"int", "int32"},
      {"long", "int64"},
      {"long int", "int64"},
      {"long long", "int64"},
      {"__int64", "int64"},
      {"short", "int16"},
      {"short int", "int16"},
      {"signed char", "int8"},
      {"unsigned char", "uint8"},
      {"c10::complex<float>", "complex64"},
      {"c10::complex<double>", "complex128"},
      {"TensorList", "tensor"},
      {"", "tensor"},
  };
  for (const auto& [from, to] : kNames) {
    if (type == from) return std::string(to);
  }
  return absl::AsciiStrToLower(absl::StripPrefix(type, "c10::"));
}

// Kineto lists every argument of an operator, and only tensors are wanted.
void AppendInputs(std::string_view all_dims, std::string_view all_types, std::string& args) {
  const std::vector<std::string_view> types = SplitArray(all_types);
  size_t index = 0;
  for (const std::string_view dims : SplitArray(all_dims)) {
    const std::string_view type = index < types.size() ? types[index].substr(0, 64) : "";
    ++index;
    const bool is_tensor = !type.empty() && type != "Scalar" && !type.ends_with("List");
    if (dims.starts_with("[[")) {
      for (const std::string_view one : SplitArray(dims)) {
        AppendArg(args, {kInputArg, TypeName(type).append(one)});
      }
    } else if (dims.starts_with('[') && (is_tensor || dims != "[]")) {
      AppendArg(args, {kInputArg, TypeName(type).append(dims)});
    }
  }
}

std::optional<uint64_t> ParseUnsigned(std::string_view text) {
  if (const std::optional<int64_t> number = ParseInteger(text)) return *number;
  uint64_t large = 0;
  return absl::SimpleAtoi(text, &large) ? std::optional(large) : std::nullopt;
}

ArgValue ValueOf(const Member& member) {
  const std::string_view text = member.text;
  if (member.type != Member::Type::kWord) return text;
  if (text == "true" || text == "false") return text == "true";
  if (const std::optional<int64_t> number = ParseInteger(text)) return *number;
  if (const std::optional<uint64_t> large = ParseUnsigned(text)) return *large;
  if (double real = 0; absl::SimpleAtod(text, &real)) return real;
  return text;
}

Arg ArgOf(std::string_view key, const Member& member) {
  if (key == kFlopsArg || key == kAddressArg) {
    if (const std::optional<uint64_t> number = ParseUnsigned(member.text)) return {key, *number};
  } else if (key == kCorrelationArg || key == kDeviceArg || key == kStreamArg || key == kBytesArg) {
    if (const std::optional<int64_t> number = ParseInteger(member.text)) return {key, *number};
  } else if (key == kGridArg || key == kBlockArg) {
    if (member.text.starts_with('[')) {
      return {key, absl::StripSuffix(member.text.substr(1), "]")};
    }
  } else if (key == "graph id") {
    if (const int64_t id = ParseInteger(member.text).value_or(0); id != 0) return {kGraphArg, id};
  } else if (key == "Module Hierarchy") {
    return {kModuleArg, member.text};
  } else if (key == "Call stack") {
    return {kStackArg, member.text};
  }
  return {key, ValueOf(member)};
}

}  // namespace

void AppendArgs(std::span<const Member> members, bool numbered, std::string& args) {
  const auto is_dims = [](const Member& member) {
    return member.type == Member::Type::kNested &&
           (member.key == "Input Dims" || member.key == "Input dims");
  };
  const auto dims = std::ranges::find_if(members, is_dims);
  if (dims != members.end()) AppendInputs(dims->text, TextOf(members, "Input type"), args);
  for (const Member& member : members) {
    if (dims != members.end() && (&member == &*dims || member.key == "Input type")) continue;
    std::string_view key = member.key;
    if (numbered) {
      if (key == "cut") continue;
      const size_t mark = key.rfind('#');
      if (mark != std::string_view::npos && ParseInteger(key.substr(mark + 1))) {
        key = key.substr(0, mark);
      }
    }
    AppendArg(args, ArgOf(key, member));
  }
}

std::string AppendAllocation(std::span<const Member> members, std::string& args) {
  const auto number = [&](std::string_view key) { return ParseInteger(TextOf(members, key)); };
  AppendArg(args, {kBytesArg, number("Bytes").value_or(0)});
  AppendArg(args, {kAddressArg, ParseUnsigned(TextOf(members, "Addr")).value_or(0)});
  if (const auto in_use = number("Total Allocated")) AppendArg(args, {kInUseArg, *in_use});
  if (const int64_t reserved = number("Total Reserved").value_or(0); reserved != 0) {
    AppendArg(args, {"Total Reserved", reserved});
  }
  // The values of c10::DeviceType.
  const int64_t type = number("Device Type").value_or(0);
  if (type == 0) return "cpu";
  return absl::StrCat(type == 1 ? "cuda" : absl::StrCat("device", type), ":",
                      number("Device Id").value_or(0));
}

}  // namespace profctl::trace::chrome
