#include "python/frames/line_table.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstring>

namespace profctl::frames {
namespace {

// The contents of a bytes object. They end where they cannot be read.
class CheckedTable {
 public:
  CheckedTable(const Layout& layout, CheckedMemory& memory, uint64_t object)
      : memory_(memory),
        data_(object + layout.bytes_data),
        size_(std::min(Load<uint64_t>(memory, object + kObjectSize), kMaxBytes)) {}

  size_t size() const { return size_; }

  char operator[](size_t index) {
    const char* view = memory_.View(data_ + index, 1);
    if (view == nullptr) size_ = 0;
    return view != nullptr ? *view : '\0';
  }

 private:
  static constexpr uint64_t kMaxBytes = 4 << 20;

  CheckedMemory& memory_;
  const uint64_t data_;
  size_t size_;
};

// 3.10: pairs of a length in bytes of code and a change of line.
template <typename Table>
int32_t FromPairs(Table& table, int64_t instruction) {
  constexpr int8_t kNoLine = -128;
  int64_t left = instruction * int64_t{kInstructionBytes};
  int32_t line = 0;
  for (size_t at = 0; left >= 0 && at + 1 < table.size(); at += 2) {
    const auto change = static_cast<int8_t>(table[at + 1]);
    if (change != kNoLine) line += change;
    left -= static_cast<uint8_t>(table[at]);
    if (left < 0 && change != kNoLine) return line;
  }
  return 0;
}

// Reads a varint: six bits to a byte, the lowest first. The lowest bit of all is the sign.
template <typename Table>
int32_t SignedNumberAt(Table& table, size_t at) {
  uint32_t number = 0;
  for (int shift = 0; at < table.size() && shift < 32; shift += 6, ++at) {
    number |= static_cast<uint32_t>(table[at] & 0x3f) << shift;
    if ((table[at] & 0x40) == 0) break;
  }
  const auto size = static_cast<int32_t>(number >> 1);
  return (number & 1) != 0 ? -size : size;
}

// Since 3.11: only the first byte of an entry has the top bit. It holds a form and a length.
template <typename Table>
int32_t FromLocations(Table& table, int64_t instruction) {
  constexpr int kSameLine = 10;  // The next two forms advance the line by one and by two.
  constexpr int kNoColumns = 13;
  constexpr int kLong = 14;
  constexpr int kNoLine = 15;
  int64_t line = 0;
  for (size_t at = 0; at < table.size(); ++at) {
    const auto first = static_cast<uint8_t>(table[at]);
    if (first < 0x80) continue;
    const int form = (first >> 3) & 15;
    if (form == kNoColumns || form == kLong) line += SignedNumberAt(table, at + 1);
    if (form > kSameLine && form < kNoColumns) line += form - kSameLine;
    instruction -= (first & 7) + 1;
    if (instruction < 0) return form == kNoLine ? 0 : static_cast<int32_t>(line);
  }
  return 0;
}

uint64_t Mix(uint64_t a, uint64_t b) {
  const auto product = static_cast<__uint128_t>(a ^ 0x9e3779b97f4a7c15) * (b ^ 0xd6e8feb86659fd93);
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

uint64_t Hash(std::string_view table, int64_t instruction) {
  uint64_t hash = Mix(table.size(), instruction);
  uint64_t words[2] = {};
  constexpr size_t kStep = sizeof words;
  for (; table.size() >= kStep; table.remove_prefix(kStep)) {
    std::memcpy(words, table.data(), kStep);
    hash = Mix(hash ^ words[0], words[1]);
  }
  std::memcpy(words, table.data(), table.size());
  return Mix(Mix(hash ^ words[0], words[1]), 0);
}

// A cache of results. It is keyed by the table's contents, which are hashed far faster than
// decoded, and not by its address, which another table may reuse. An entry holds 44 bits of the
// hash above the offset.
constexpr size_t kAnswers = 4096;
constexpr uint64_t kOffsetMask = (1 << 20) - 1;
constinit std::atomic<uint64_t> answers[kAnswers] = {};

}  // namespace

int32_t LineOffset(const Layout& layout, std::string_view table, int64_t instruction) {
  const uint64_t hash = Hash(table, instruction);
  std::atomic<uint64_t>& answer = answers[hash % kAnswers];
  // Relaxed: an entry is one word, and publishes no other data.
  const uint64_t known = answer.load(std::memory_order_relaxed);
  if ((known ^ hash) <= kOffsetMask) return static_cast<int32_t>(known & kOffsetMask);
  const int32_t offset = layout.inline_instructions ? FromLocations(table, instruction)
                                                    : FromPairs(table, instruction);
  if (static_cast<uint64_t>(offset) <= kOffsetMask) {
    answer.store((hash & ~kOffsetMask) | offset, std::memory_order_relaxed);
  }
  return offset;
}

int32_t LineOffset(const Layout& layout, CheckedMemory& memory, uint64_t table,
                   int64_t instruction) {
  CheckedTable bytes(layout, memory, table);
  return layout.inline_instructions ? FromLocations(bytes, instruction)
                                    : FromPairs(bytes, instruction);
}

}  // namespace profctl::frames
