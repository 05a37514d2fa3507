// Reads protobuf's wire format a field at a time, without copying. Generated classes would hold a
// whole file in memory, several times over.
//
//   Fields fields(message);
//   while (const Field* field = fields.Next()) ...
//   if (!fields.whole()) ...

#ifndef PROFCTL_CONVERT_IMPORT_TENSORFLOW_FIELDS_H_
#define PROFCTL_CONVERT_IMPORT_TENSORFLOW_FIELDS_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "base/varint.h"

namespace profctl::trace {

struct Field {
  uint32_t number = 0;
  bool sized = false;  // A string or a message, in `bytes`. Otherwise a number, in `value`.
  bool cut = false;    // The input ends inside `bytes`.
  uint64_t value = 0;
  std::string_view bytes;

  int64_t integer() const { return static_cast<int64_t>(value); }
};

class Fields {
 public:
  explicit Fields(std::string_view message) : reader_(message) {}

  // Null at the end, or at the first thing that is no field. Valid until the next call.
  const Field* Next();

  // Everything so far was well-formed, and there in full.
  bool whole() const { return !malformed_ && !cut_; }
  bool malformed() const { return malformed_; }

 private:
  ByteReader reader_;
  Field field_;
  bool malformed_ = false;
  bool cut_ = false;
};

// The last field with this number, or an empty one.
Field FindField(std::string_view message, uint32_t number);

// What one field of a message must look like.
struct FieldShape {
  uint32_t number = 0;
  bool sized = false;
  std::span<const FieldShape> inside;  // Where it is a message that is worth checking.
};

// Whether `leading` could be the start of such a message. It may have fields that are not listed.
bool HasShape(std::string_view leading, std::span<const FieldShape> shape);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_TENSORFLOW_FIELDS_H_
