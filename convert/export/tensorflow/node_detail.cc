#include "convert/export/tensorflow/node_detail.h"

#include <algorithm>
#include <iterator>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "convert/export/encoding/labels.h"
#include "convert/export/encoding/wire.h"

namespace profctl::trace {
namespace {

// Field numbers, from run_metadata.proto.
enum NodeExecStatsDetail : uint8_t {
  kMemory = 6,
  kOutput = 7,
  kReferencedTensor = 11,
  kMemoryStats = 12
};
enum AllocatorMemoryUsed : uint8_t {
  kAllocator = 1,
  kTotalBytes = 2,
  kPeakBytes = 3,
  kLiveBytes = 4,
  kBytesInUse = 5,
  kAllocationRecords = 6,
};
enum AllocationRecord : uint8_t { kAllocMicros = 1, kAllocBytes = 2 };
enum NodeOutput : uint8_t { kSlot = 1, kTensorDescription = 3 };
enum TensorDescription : uint8_t { kDtype = 1, kShape = 2, kAllocationDescription = 4 };
enum TensorShapeProto : uint8_t { kDim = 2, kUnknownRank = 3 };
enum Dim : uint8_t { kSize = 1 };
enum AllocationDescription : uint8_t {
  kRequestedBytes = 1,
  kAllocatedBytes = 2,
  kAllocatorName = 3,
  kPtr = 6,
};
enum MemoryStats : uint8_t { kTempMemorySize = 1, kPersistentMemorySize = 3 };

constexpr size_t kMaxAllocatorBytes = 512;
constexpr size_t kMaxRecordBytes = 24;
static_assert((SpanMemory::kMaxRecords * kMaxRecordBytes) +
                  ((SpanMemory::kMaxAllocators + 1) * (kMaxAllocatorBytes + 64)) <
              kMaxNodeDetailBytes);

// In the order of DataType's numbers, from 1.
constexpr std::string_view kTypes[] = {"float32",
                                       "float64",
                                       "int32",
                                       "uint8",
                                       "int16",
                                       "int8",
                                       "string",
                                       "complex64",
                                       "int64",
                                       "bool",
                                       "qint8",
                                       "quint8",
                                       "qint32",
                                       "bfloat16",
                                       "qint16",
                                       "quint16",
                                       "uint16",
                                       "complex128",
                                       "float16",
                                       "resource",
                                       "variant",
                                       "uint32",
                                       "uint64",
                                       "float8_e5m2",
                                       "float8_e4m3fn",
                                       "float8_e4m3fnuz",
                                       "float8_e4m3b11fnuz",
                                       "float8_e5m2fnuz",
                                       "int4",
                                       "uint4"};
constexpr std::pair<std::string_view, std::string_view> kTypeAliases[] = {{"float", "float32"},
                                                                          {"double", "float64"},
                                                                          {"half", "float16"},
                                                                          {"int", "int32"},
                                                                          {"long", "int64"}};

uint64_t DataTypeOf(std::string_view type) {
  constexpr uint64_t kReferenceTypes = 100;
  type = absl::StripPrefix(type, "torch.");
  const uint64_t first = absl::ConsumeSuffix(&type, "_ref") ? kReferenceTypes + 1 : 1;
  for (const auto& [alias, name] : kTypeAliases) {
    if (type == alias) type = name;
  }
  const auto* found = std::ranges::find(kTypes, type);
  return found == std::end(kTypes) ? 0 : found - std::begin(kTypes) + first;
}

std::string AllocatorName(std::string_view bytes) {
  return CutText(ToValidUtf8(bytes), kMaxAllocatorBytes);
}

std::string EncodeBlock(const MemoryBlock& block) {
  std::string fields;
  AppendVarintField(fields, kRequestedBytes, block.bytes);
  AppendVarintField(fields, kAllocatedBytes, block.bytes);
  AppendBytesField(fields, kAllocatorName, AllocatorName(block.allocator));
  AppendVarintField(fields, kPtr, block.address);
  return fields;
}

std::string EncodeShape(const Tensor& tensor) {
  std::string fields;
  if (!tensor.dimensions) {
    AppendVarintField(fields, kUnknownRank, 1);
    return fields;
  }
  for (const int64_t size : *tensor.dimensions) {
    std::string dimension;
    AppendVarintField(dimension, kSize, std::max<int64_t>(size, -1));
    AppendBytesField(fields, kDim, dimension);
  }
  return fields;
}

std::string EncodeOutput(size_t slot, const Tensor& tensor) {
  // An imported op that left out some of its outputs gives the others' slots, as "1:float32".
  std::string_view type = tensor.type;
  const size_t colon = type.find(':');
  if (uint32_t given = 0;
      colon != std::string_view::npos && absl::SimpleAtoi(type.substr(0, colon), &given)) {
    slot = given;
    type.remove_prefix(colon + 1);
  }
  std::string description;
  AppendVarintField(description, kDtype, DataTypeOf(type));
  AppendBytesField(description, kShape, EncodeShape(tensor));
  if (tensor.block)
    AppendBytesField(description, kAllocationDescription, EncodeBlock(*tensor.block));
  std::string fields;
  AppendVarintField(fields, kSlot, slot);
  AppendBytesField(fields, kTensorDescription, description);
  return fields;
}

}  // namespace

void AppendTensors(std::string& out, const OpDetail& detail) {
  const size_t limit = out.size() + kMaxNodeDetailBytes - kMaxFieldBytes;
  const auto append = [&](NodeExecStatsDetail field, std::string_view message) {
    if (out.size() + message.size() < limit) AppendBytesField(out, field, message);
  };
  if (detail.temporary_bytes || detail.persistent_bytes) {
    std::string fields;
    AppendVarintField(fields, kTempMemorySize, detail.temporary_bytes.value_or(0));
    AppendVarintField(fields, kPersistentMemorySize, detail.persistent_bytes.value_or(0));
    append(kMemoryStats, fields);
  }
  for (size_t slot = 0; slot < detail.outputs.size(); ++slot) {
    append(kOutput, EncodeOutput(slot, detail.outputs[slot]));
  }
  for (const MemoryBlock& block : detail.references) append(kReferencedTensor, EncodeBlock(block));
}

void AppendMemory(std::string& out, std::span<const AllocatorUse> uses, int64_t zero_wall_ns) {
  for (const AllocatorUse& use : uses) {
    std::string fields;
    AppendBytesField(fields, kAllocator, AllocatorName(use.allocator));
    AppendVarintField(fields, kTotalBytes, use.total_bytes);
    AppendVarintField(fields, kPeakBytes, use.peak_bytes);
    AppendVarintField(fields, kLiveBytes, use.live_bytes);
    AppendVarintField(fields, kBytesInUse, use.in_use_bytes);
    for (const AllocatorUse::Record& record : use.records) {
      char bytes[2 * kMaxFieldBytes];
      char* end = PutVarintField(bytes, kAllocMicros, (zero_wall_ns + record.time_ns) / 1000);
      end = PutVarintField(end, kAllocBytes, record.bytes);
      AppendBytesField(fields, kAllocationRecords, {bytes, end});
    }
    AppendBytesField(out, kMemory, fields);
  }
}

}  // namespace profctl::trace
