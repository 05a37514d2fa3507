#include "trace/stats/instants.h"

#include <algorithm>
#include <limits>
#include <variant>

#include "absl/strings/str_split.h"

namespace profctl::trace {

Allocation ReadAllocation(const Event& event) {
  Allocation allocation;
  for (const Arg& arg : event.args) {
    if (const auto* address = std::get_if<uint64_t>(&arg.value)) {
      if (arg.key == kAddressArg) allocation.address = *address;
    } else if (const auto* number = std::get_if<int64_t>(&arg.value)) {
      if (arg.key == kBytesArg) allocation.bytes = *number;
      if (arg.key == kInUseArg) allocation.in_use = *number;
    }
  }
  allocation.bytes = std::max(allocation.bytes, -std::numeric_limits<int64_t>::max());
  return allocation;
}

int64_t ReadDurationNs(const Event& event) {
  return std::max<int64_t>(event.args.Find<int64_t>(kDurationArg).value_or(0), 0);
}

std::vector<std::string_view> SplitStack(std::string_view stack) {
  if (stack.empty()) return {""};
  return absl::StrSplit(stack, kFrameSeparator);
}

}  // namespace profctl::trace
