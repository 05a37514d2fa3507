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
#include "trace/file/wire_fields.h"

namespace profctl::client {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

constexpr size_t kMaxReplyBytes = 1 << 20;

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

absl::Status CheckFields(std::string_view bytes, const Descriptor& type) {
  absl::flat_hash_map<const FieldDescriptor*, size_t> entries;
  std::string excess;
  const auto fits = [&](const FieldDescriptor* field, std::string_view content) {
    if ((field == nullptr || field->message_type() != nullptr) &&
        ++entries[field] > MaxEntries(field)) {
      excess = absl::StrCat("more than ", MaxEntries(field), " ",
                            field != nullptr ? field->name() : "unknown fields");
    } else if (field != nullptr && field->type() == FieldDescriptor::TYPE_STRING &&
               content.size() > MaxTextBytes(*field)) {
      excess =
          absl::StrCat("a ", field->name(), " of more than ", MaxTextBytes(*field) >> 10, " KiB");
    }
    return excess.empty();
  };
  if (trace::VisitWireFields(bytes, type, fits)) return absl::OkStatus();
  return excess.empty() ? Malformed() : absl::DataLossError("a reply has " + excess);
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
  RETURN_IF_ERROR(CheckFields(bytes, *reply.GetDescriptor()));
  if (!reply.ParseFromString(bytes)) return Malformed();
  reply.DiscardUnknownFields();
  return absl::OkStatus();
}

}  // namespace profctl::client
