#include "client/transport/replies.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>
#define ZLIB_CONST
#include <zlib.h>

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/varint.h"

namespace profctl::client {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

constexpr size_t kMaxReplyBytes = 1 << 20;

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };

absl::Status Malformed() { return absl::DataLossError("a reply is not a valid message"); }

// `field` is null for all unknown fields together.
size_t MaxEntries(const FieldDescriptor* field) {
  return field == nullptr || field->name() == "threads" || field->name() == "open_spans" ? 1 << 16
                                                                                         : 1 << 12;
}

size_t MaxTextBytes(const FieldDescriptor& field) {
  const std::string_view name = field.name();
  if (name.ends_with("_stack")) return kMaxReplyBytes;
  return name == "note" || name == "reason" ? 64 << 10 : 4 << 10;
}

// No message of the protocol contains itself, so the depth is small.
// NOLINTNEXTLINE(misc-no-recursion)
absl::Status CheckFields(std::string_view bytes, const Descriptor& type,
                         absl::flat_hash_map<const FieldDescriptor*, size_t>& entries) {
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
      return Malformed();
    }
    if (!reader.ok() || tag > UINT32_MAX) return Malformed();
    const FieldDescriptor* field = type.FindFieldByNumber(static_cast<int>(tag >> 3));
    const bool nests = field != nullptr && field->message_type() != nullptr;
    if ((nests || field == nullptr) && ++entries[field] > MaxEntries(field)) {
      return absl::DataLossError(absl::StrCat("a reply has more than ", MaxEntries(field), " ",
                                              field != nullptr ? field->name() : "unknown fields"));
    }
    if (nests) {
      RETURN_IF_ERROR(CheckFields(content, *field->message_type(), entries));
    } else if (field != nullptr && field->type() == FieldDescriptor::TYPE_STRING &&
               content.size() > MaxTextBytes(*field)) {
      return absl::DataLossError(absl::StrCat("a reply has a ", field->name(), " of more than ",
                                              MaxTextBytes(*field) >> 10, " KiB"));
    }
  }
  return absl::OkStatus();
}

// The headers of gzip and zlib, which begin no message of the protocol. An agent on the job's own
// server compresses if that server does.
bool IsCompressed(std::string_view bytes) {
  return bytes.starts_with("\x1f\x8b") || bytes.starts_with("\x78\x9c");
}

absl::Status Inflate(std::string_view bytes, std::string& inflated) {
  constexpr int kEitherHeader = 32;
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + kEitherHeader) != Z_OK) return Malformed();
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  int result = Z_OK;
  while (result == Z_OK && stream.total_out <= kMaxReplyBytes) {
    inflated.resize((2 * inflated.size()) + 4096);
    stream.next_out = reinterpret_cast<Bytef*>(inflated.data()) + stream.total_out;
    stream.avail_out = inflated.size() - stream.total_out;
    result = inflate(&stream, Z_NO_FLUSH);
  }
  inflated.resize(stream.total_out);
  inflateEnd(&stream);
  if (inflated.size() > kMaxReplyBytes) {
    return absl::DataLossError("a reply unpacks to more than 1 MiB");
  }
  return result == Z_STREAM_END ? absl::OkStatus() : Malformed();
}

}  // namespace

absl::Status OversizedReply() { return absl::DataLossError("a reply is larger than 1 MiB"); }

absl::Status ParseReply(std::string_view bytes, google::protobuf::Message& reply) {
  if (bytes.size() > kMaxReplyBytes) return OversizedReply();
  std::string inflated;
  if (IsCompressed(bytes)) {
    RETURN_IF_ERROR(Inflate(bytes, inflated));
    bytes = inflated;
  }
  absl::flat_hash_map<const FieldDescriptor*, size_t> entries;
  RETURN_IF_ERROR(CheckFields(bytes, *reply.GetDescriptor(), entries));
  if (!reply.ParseFromString(bytes)) return Malformed();
  reply.DiscardUnknownFields();
  return absl::OkStatus();
}

}  // namespace profctl::client
