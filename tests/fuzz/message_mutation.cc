#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/varint.h"
#include "tests/fuzz/mutations.h"
#include "tests/fuzz/values.h"

namespace profctl::fuzz {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };

struct Field {
  WireType type() const { return static_cast<WireType>(tag & 7); }

  uint64_t tag = 0;
  uint64_t number = 0;
  std::string bytes;
};

// Returns nothing if the bytes are no message, which is true of nearly all text.
std::optional<std::vector<Field>> Parse(std::string_view message) {
  constexpr uint64_t kMaxTag = 20 << 3;
  std::vector<Field> fields;
  for (ByteReader reader(message); !reader.empty();) {
    Field& field = fields.emplace_back(reader.Varint());
    if (field.type() == kVarint) {
      field.number = reader.Varint();
    } else if (field.type() == kSized) {
      field.bytes = reader.Sized();
    } else if (field.type() == kFixed64) {
      field.bytes = reader.Bytes(8);
    } else {
      return std::nullopt;
    }
    if (!reader.ok() || field.tag < 8 || field.tag > kMaxTag) return std::nullopt;
  }
  return fields;
}

void MutateField(Random& random, Field& field) {
  if (field.type() == kSized) return MutateMessage(random, field.bytes);
  MutateNumber(random, field.number);
  if (field.type() == kFixed64) field.bytes.assign(reinterpret_cast<char*>(&field.number), 8);
}

}  // namespace

void MutateMessage(Random& random, std::string& message) {
  std::optional<std::vector<Field>> fields = Parse(message);
  if (!fields) return MutateText(random, message);
  if (fields->empty() || random.OneIn(12)) {
    // A field that no seed has.
    const uint64_t number = 1 + random.Below(17);
    MutateField(random, fields->emplace_back((number << 3) | (random.OneIn(3) ? kSized : kVarint)));
  } else if (random.OneIn(10) && message.size() < 10'000) {
    MutateOrder(random, *fields);
  } else {
    // Takes the larger of two fields, since that has more inside it.
    Field& one = random.Among(*fields);
    Field& other = random.Among(*fields);
    MutateField(random, one.bytes.size() >= other.bytes.size() ? one : other);
  }
  message.clear();
  for (const Field& field : *fields) {
    AppendVarint(message, field.tag);
    if (field.type() == kVarint) AppendVarint(message, field.number);
    if (field.type() == kSized) AppendVarint(message, field.bytes.size());
    message += field.bytes;
  }
  if (random.OneIn(100)) MutateBytes(random, message);
}

}  // namespace profctl::fuzz
