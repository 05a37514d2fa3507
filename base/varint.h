// Variable-length integers, as in protobuf, and a bounds-checked reader for untrusted bytes.

#ifndef PROFCTL_BASE_VARINT_H_
#define PROFCTL_BASE_VARINT_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace profctl {

inline constexpr size_t kMaxVarintBytes = 10;

// Writes `value` at `out`, which has room for kMaxVarintBytes, and returns the end.
inline char* PutVarint(char* out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *out++ = static_cast<char>(value | 0x80);
  *out++ = static_cast<char>(value);
  return out;
}

inline void AppendVarint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

// Appends the length of `bytes`, then `bytes`.
inline void AppendSized(std::string& out, std::string_view bytes) {
  AppendVarint(out, bytes.size());
  out.append(bytes);
}

// Maps numbers near zero, of either sign, to small unsigned ones.
inline uint64_t ZigZag(int64_t value) {
  return (static_cast<uint64_t>(value) << 1) ^ static_cast<uint64_t>(value >> 63);
}
inline int64_t UnZigZag(uint64_t value) {
  return static_cast<int64_t>((value >> 1) ^ (0 - (value & 1)));
}

// A read past the end returns zero or nothing and makes ok() false for good, so a caller may
// read several fields and check once.
class ByteReader {
 public:
  ByteReader() = default;
  explicit ByteReader(std::string_view bytes)
      : next_(bytes.data()), end_(bytes.data() + bytes.size()) {}

  bool ok() const { return ok_; }
  bool empty() const { return next_ == end_; }
  std::string_view rest() const { return {next_, static_cast<size_t>(end_ - next_)}; }

  uint8_t Byte() {
    if (empty()) [[unlikely]] {
      ok_ = false;
      return 0;
    }
    return static_cast<uint8_t>(*next_++);
  }

  uint64_t Varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint8_t byte = Byte();
      value |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    ok_ = false;
    return 0;
  }

  std::string_view Bytes(uint64_t count) {
    if (count > rest().size()) {
      ok_ = false;
      next_ = end_;
      return {};
    }
    next_ += count;
    return {next_ - count, count};
  }

  // The counterpart of AppendSized.
  std::string_view Sized() { return Bytes(Varint()); }

 private:
  const char* next_ = nullptr;
  const char* end_ = nullptr;
  bool ok_ = true;
};

}  // namespace profctl

#endif  // PROFCTL_BASE_VARINT_H_
