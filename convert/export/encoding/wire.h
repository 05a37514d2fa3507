// Protobuf's wire format, written directly. Generated classes would hold a whole message in
// memory, and are several times slower.
//
//   std::string thread;
//   AppendVarintField(thread, /*field=*/2, tid);
//   AppendBytesField(descriptor, /*field=*/4, thread);

#ifndef PROFCTL_CONVERT_EXPORT_ENCODING_WIRE_H_
#define PROFCTL_CONVERT_EXPORT_ENCODING_WIRE_H_

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/varint.h"

namespace profctl::trace {

enum class WireType : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2 };

// The most that PutVarintField or PutBytesHead writes.
// One byte is spare: GCC warns of appending from an array that fits inside a short string.
inline constexpr size_t kMaxFieldBytes = 5 + kMaxVarintBytes + 1;

inline char* PutTag(char* out, uint32_t field, WireType type) {
  return PutVarint(out, (field << 3) | static_cast<uint32_t>(type));
}

// For bool, enum, uint32, uint64, int32 and int64 fields. Returns the end.
inline char* PutVarintField(char* out, uint32_t field, uint64_t value) {
  return PutVarint(PutTag(out, field, WireType::kVarint), value);
}

// Starts a string or a message whose `size` bytes follow. Returns the end.
inline char* PutBytesHead(char* out, uint32_t field, uint64_t size) {
  return PutVarint(PutTag(out, field, WireType::kBytes), size);
}

inline void AppendVarintField(std::string& out, uint32_t field, uint64_t value) {
  char bytes[kMaxFieldBytes];
  out.append(bytes, PutVarintField(bytes, field, value) - bytes);
}

inline void AppendBytesHead(std::string& out, uint32_t field, uint64_t size) {
  char bytes[kMaxFieldBytes];
  out.append(bytes, PutBytesHead(bytes, field, size) - bytes);
}

inline void AppendBytesField(std::string& out, uint32_t field, std::string_view bytes) {
  AppendBytesHead(out, field, bytes.size());
  out.append(bytes);
}

inline void AppendFixed64Field(std::string& out, uint32_t field, uint64_t value) {
  char bytes[kMaxFieldBytes];
  char* end = PutTag(bytes, field, WireType::kFixed64);
  for (int shift = 0; shift < 64; shift += 8) {
    *end++ = static_cast<char>(value >> shift);
  }
  out.append(bytes, end - bytes);
}

inline void AppendDoubleField(std::string& out, uint32_t field, double value) {
  AppendFixed64Field(out, field, std::bit_cast<uint64_t>(value));
}

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_EXPORT_ENCODING_WIRE_H_
