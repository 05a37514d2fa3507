#include "client/cli/file_kind.h"

#include <fstream>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "analysis/regression/formats.h"
#include "base/varint.h"
#include "convert/import/common/formats.h"
#include "convert/import/common/gzip_file.h"
#include "convert/import/tensorflow/formats.h"

namespace profctl::cli {
namespace {

bool IsReport(std::string_view leading) {
  return leading.starts_with("<!doctype html>") &&
         absl::StrContains(leading, "<title>profctl report</title>");
}

bool IsJunit(std::string_view leading) {
  return leading.starts_with("<?xml") && absl::StrContains(leading, "<testsuite");
}

// Import tries any JSON, which would let a configuration pass for a trace here.
bool IsChromeTrace(std::string_view leading) {
  return leading.starts_with('{') && absl::StrContains(leading, R"("traceEvents")");
}

bool IsCsvExport(std::string_view leading) { return leading.starts_with("rank,worker,thread,"); }

// The export begins with a packet (field 1) that holds compressed packets (field 50).
bool IsPerfettoExport(std::string_view leading) {
  if (!absl::ConsumePrefix(&leading, "\x0a")) return false;
  constexpr uint64_t kCompressedPacketsTag = (50 << 3) | 2;
  ByteReader packet(leading);
  packet.Varint();
  return packet.Varint() == kCompressedPacketsTag;
}

// The export begins with the table of strings (field 6), whose first is empty.
bool IsPprofExport(std::string_view leading) {
  return leading.starts_with(std::string_view("\x32\x00\x32", 3));
}

// Import knows a RunMetadata by its spans. An export with none begins with step stats whose first
// device holds only its name, and each of those three is field 1.
bool IsRunMetadataExport(std::string_view leading) {
  if (trace::IsRunMetadata(leading)) return true;
  ByteReader fields(leading);
  const auto enter_first_field = [&fields] { return fields.Byte() == 0x0a ? fields.Varint() : 0; };
  const uint64_t stats_bytes = enter_first_field();
  const uint64_t device_bytes = enter_first_field();
  const size_t before_name = fields.rest().size();
  const uint64_t name_bytes = enter_first_field();
  return name_bytes > 0 && stats_bytes > device_bytes &&
         device_bytes == before_name - fields.rest().size() + name_bytes;
}

struct FileKind {
  std::string_view name;
  bool (*recognises)(std::string_view leading);
};

constexpr FileKind kFileKinds[] = {
    {kCaptureKind, trace::IsCaptureFile},
    {kReportKind, IsReport},
    {kMarkdownKind, analysis::IsGateMarkdown},
    {kJunitKind, IsJunit},
    {"chrome", IsChromeTrace},
    {"csv", IsCsvExport},
    {"perfetto", IsPerfettoExport},
    {"pprof", IsPprofExport},
    {"xspace", trace::IsXSpace},
    {"runmetadata", IsRunMetadataExport},
};

}  // namespace

std::string_view KindOfFile(const std::string& path) {
  std::string leading(trace::kLeadingBytes, '\0');
  leading.resize(
      std::ifstream(path, std::ios::binary).read(leading.data(), trace::kLeadingBytes).gcount());
  leading = trace::UnpackLeading(leading);
  for (const FileKind& kind : kFileKinds) {
    if (kind.recognises(leading)) return kind.name;
  }
  return {};
}

}  // namespace profctl::cli
