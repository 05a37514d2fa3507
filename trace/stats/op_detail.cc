#include "trace/stats/op_detail.h"

#include <utility>
#include <variant>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "trace/model/event.h"
#include "trace/model/op_keys.h"
#include "trace/stats/durations.h"

namespace profctl::trace {
namespace {

std::optional<std::vector<int64_t>> ParseDimensions(std::string_view list) {
  std::vector<int64_t> dimensions;
  if (list.empty()) return dimensions;
  for (const std::string_view number : absl::StrSplit(list, ',')) {
    if (!absl::SimpleAtoi(number, &dimensions.emplace_back())) return std::nullopt;
  }
  return dimensions;
}

void AddTensor(std::string_view text, std::vector<Tensor>& tensors) {
  if (std::optional<Tensor> tensor = ParseTensor(text)) tensors.push_back(*std::move(tensor));
}

template <typename T>
const T* ValueAt(const Args::Iterator& at, std::string_view key) {
  return at == Args::end() || (*at).key != key ? nullptr : std::get_if<T>(&(*at).value);
}

// `at` points to the argument that names the allocator.
std::optional<MemoryBlock> ReadBlock(std::string_view allocator, Args::Iterator at) {
  MemoryBlock block{.allocator = allocator};
  const auto* address = ValueAt<uint64_t>(++at, kAddressArg);
  if (address == nullptr) return std::nullopt;
  block.address = *address;
  const auto* bytes = ValueAt<int64_t>(++at, kBytesArg);
  if (bytes == nullptr) return std::nullopt;
  block.bytes = *bytes;
  return block;
}

void ReadText(std::string_view text, const Args::Iterator& at, OpDetail& detail) {
  const std::string_view key = (*at).key;
  if (key == kInputArg) {
    AddTensor(text, detail.inputs);
  } else if (key == kOutputArg) {
    AddTensor(text, detail.outputs);
  } else if (key == kOutputBlockArg && !detail.outputs.empty()) {
    detail.outputs.back().block = ReadBlock(text, at);
  } else if (key == kReferenceArg) {
    if (const auto block = ReadBlock(text, at)) detail.references.push_back(*block);
  }
}

void ReadNumber(std::string_view key, int64_t number, OpDetail& detail) {
  if (key == kTemporaryBytesArg) {
    detail.temporary_bytes = SaturatingAdd(detail.temporary_bytes.value_or(0), number);
  } else if (key == kPersistentBytesArg) {
    detail.persistent_bytes = SaturatingAdd(detail.persistent_bytes.value_or(0), number);
  } else if (key == kScheduledArg) {
    detail.scheduled_ns = number;
  } else if (key == kComputeStartArg) {
    if (!detail.compute_start_ns) detail.compute_start_ns = number;
    detail.compute_end_ns.reset();  // If no end follows, the span was cut while it computed.
  } else if (key == kComputeEndArg) {
    detail.compute_end_ns = number;
  }
}

}  // namespace

std::optional<Tensor> ParseTensor(std::string_view text) {
  const size_t open = text.rfind('[');
  if (open == std::string_view::npos || !text.ends_with(']')) return std::nullopt;
  return Tensor{.text = text,
                .type = text.substr(0, open),
                .dimensions = ParseDimensions(text.substr(open + 1, text.size() - open - 2))};
}

OpDetail ReadOpDetail(Args args) {
  OpDetail detail;
  for (Args::Iterator at = args.begin(); at != Args::end(); ++at) {
    if (const auto* text = std::get_if<std::string_view>(&(*at).value)) {
      ReadText(*text, at, detail);
    } else if (const auto* number = std::get_if<int64_t>(&(*at).value)) {
      ReadNumber((*at).key, *number, detail);
    }
  }
  return detail;
}

std::optional<uint64_t> ReadFlops(Args args) {
  std::optional<uint64_t> flops;
  for (const Arg& arg : args) {
    const auto* count = std::get_if<uint64_t>(&arg.value);
    if (count != nullptr && arg.key == kFlopsArg) {
      flops = SaturatingAddCounts(flops.value_or(0), *count);
    }
  }
  return flops;
}

}  // namespace profctl::trace
