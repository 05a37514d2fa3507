#include "convert/import/tensorflow/fields.h"

#include <algorithm>
#include <cstring>

namespace profctl::trace {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };

constexpr uint64_t kMaxFieldNumber = (1 << 29) - 1;
// Room for what later versions add to the messages, none of which has 20 fields.
constexpr uint32_t kMaxLikelyNumber = 40;

}  // namespace

const Field* Fields::Next() {
  if (reader_.empty() || !whole()) return nullptr;
  const uint64_t tag = reader_.Varint();
  const uint64_t type = tag & 7;
  field_ = {.number = static_cast<uint32_t>(tag >> 3), .sized = type == kSized};
  if (type == kVarint || type == kSized) {
    field_.value = reader_.Varint();
  } else if (type == kFixed64 || type == kFixed32) {
    const std::string_view bytes = reader_.Bytes(type == kFixed64 ? 8 : 4);
    if (!bytes.empty()) std::memcpy(&field_.value, bytes.data(), bytes.size());
  } else {
    malformed_ = true;
  }
  if (!reader_.ok()) {
    (reader_.empty() ? cut_ : malformed_) = true;
  } else if (field_.number == 0 || (tag >> 3) > kMaxFieldNumber) {
    malformed_ = true;
  }
  if (!whole()) return nullptr;
  if (field_.sized) {
    field_.cut = cut_ = field_.value > reader_.rest().size();
    field_.bytes = reader_.Bytes(std::min<uint64_t>(field_.value, reader_.rest().size()));
    field_.value = 0;
  }
  return &field_;
}

Field FindField(std::string_view message, uint32_t number) {
  Field found;
  for (Fields fields(message); const Field* field = fields.Next();) {
    if (field->number == number) found = *field;
  }
  return found;
}

bool HasShape(std::string_view leading, std::span<const FieldShape> shape) {
  Fields fields(leading);
  while (const Field* field = fields.Next()) {
    if (field->number > kMaxLikelyNumber) return false;
    const auto known = std::ranges::find(shape, field->number, &FieldShape::number);
    if (known == shape.end()) continue;
    if (known->sized != field->sized) return false;
    if (!known->inside.empty() && !HasShape(field->bytes, known->inside)) return false;
  }
  return !fields.malformed();
}

}  // namespace profctl::trace
