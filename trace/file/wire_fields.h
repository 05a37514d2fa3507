// Looks at an encoded protobuf message from a stranger, before protobuf parses it.

#ifndef PROFCTL_TRACE_FILE_WIRE_FIELDS_H_
#define PROFCTL_TRACE_FILE_WIRE_FIELDS_H_

#include <string_view>

#include "absl/functional/function_ref.h"

namespace google::protobuf {
class Descriptor;
class FieldDescriptor;
}  // namespace google::protobuf

namespace profctl::trace {

// `field` is null if it is unknown, and `content` is empty unless the field has a length.
using FieldVisitor = absl::FunctionRef<bool(const google::protobuf::FieldDescriptor* field,
                                            std::string_view content)>;

// Visits the fields, and those of the messages inside. Returns false if the visitor does, or if the
// bytes are malformed. That includes a message or a packed list that comes in several pieces, which
// no writer makes, and which protobuf takes quadratic time to join.
bool VisitWireFields(std::string_view bytes, const google::protobuf::Descriptor& type,
                     FieldVisitor visit);

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_FILE_WIRE_FIELDS_H_
