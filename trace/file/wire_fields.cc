#include "trace/file/wire_fields.h"

#include <google/protobuf/descriptor.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/varint.h"

namespace profctl::trace {

// No message of ours contains itself, so the depth is small.
// NOLINTNEXTLINE(misc-no-recursion)
bool VisitWireFields(std::string_view bytes, const google::protobuf::Descriptor& type,
                     FieldVisitor visit) {
  enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };
  std::vector<const google::protobuf::FieldDescriptor*> whole;  // Those that have had their piece.
  for (ByteReader reader(bytes); !reader.empty();) {
    const uint64_t tag = reader.Varint();
    const uint64_t wire_type = tag & 7;
    std::string_view content;
    if (wire_type == kVarint) {
      reader.Varint();
    } else if (wire_type == kSized) {
      content = reader.Sized();
    } else if (wire_type == kFixed64 || wire_type == kFixed32) {
      reader.Bytes(wire_type == kFixed64 ? 8 : 4);
    } else {
      return false;
    }
    if (!reader.ok() || tag > UINT32_MAX) return false;
    const auto* field = type.FindFieldByNumber(static_cast<int>(tag >> 3));
    if (!visit(field, content)) return false;
    if (field == nullptr || wire_type != kSized) continue;
    const google::protobuf::Descriptor* inner = field->message_type();
    if (field->is_packable() || (inner != nullptr && !field->is_repeated())) {
      if (std::ranges::count(whole, field) > 0) return false;
      whole.push_back(field);
    }
    if (inner != nullptr && !VisitWireFields(content, *inner, visit)) return false;
  }
  return true;
}

}  // namespace profctl::trace
