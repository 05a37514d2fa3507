#include "convert/export/encoding/chrome_writer.h"

#include <charconv>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "convert/export/encoding/json_args.h"
#include "convert/export/encoding/labels.h"
#include "trace/model/op_keys.h"

namespace profctl::trace {

std::string ChromeEnding(int64_t start_wall_ns, std::span<const std::string> losses,
                         std::string_view written_by) {
  JsonWriter other;
  other.BeginObject().Field("start_wall_ns", absl::StrCat(start_wall_ns)).Field("losses", losses);
  if (!written_by.empty()) other.Field("written_by", written_by);
  return absl::StrCat("\n", R"(],"displayTimeUnit":"ns","otherData":)", other.End().text(), "}\n");
}

ChromeWriter& ChromeWriter::Begin(const ChromePhase& phase, std::string_view name,
                                  std::string_view category) {
  json_.Reset(prefix_);
  json_.BeginObject().Field("ph", phase.code);
  if (!phase.key.empty()) json_.Field(phase.key, phase.value);
  json_.Field("name", name).Field("cat", category);
  return *this;
}

ChromeWriter& ChromeWriter::Owner(uint64_t pid, std::optional<uint64_t> tid) {
  json_.Field("pid", pid);
  if (tid) json_.Field("tid", *tid);
  return *this;
}

// The format counts in microseconds. No double is involved, so every nanosecond is exact.
ChromeWriter& ChromeWriter::Time(std::string_view key, int64_t ns) {
  char digits[32];
  char* point = std::to_chars(digits, digits + 24, ns / 1000).ptr;
  // Adding 1000 pads the fraction with zeros, and the point then replaces that leading 1.
  const char* end = std::to_chars(point, point + 4, 1000 + std::abs(ns % 1000)).ptr;
  *point = '.';
  json_.Key(key).Raw({digits, end});
  return *this;
}

ChromeWriter& ChromeWriter::Times(Kind kind, const Event& event) {
  Time("ts", event.start_ns);
  return IsInstant(kind) ? *this : Time("dur", event.duration_ns());
}

void ChromeWriter::AddCutAndStack(const Name& name, const Event& event) {
  if (event.cut()) args_.Add({kCutArg, CutLabel(event)});
  if (IsNamedByStack(name.kind)) args_.Add({kStackArg, name.text});
}

std::string_view ChromeWriter::End() {
  if (!args_.entries().empty()) {
    WriteArgs(args_, json_.Key("args"));
    args_.Clear();
  }
  return json_.End().text();
}

std::string_view ChromeWriter::Metadata(std::string_view name, uint64_t pid,
                                        std::optional<uint64_t> tid, const Arg& arg) {
  json_.Reset(prefix_);
  json_.BeginObject().Field("ph", "M").Field("name", name);
  args_.Add(arg);
  return Owner(pid, tid).End();
}

}  // namespace profctl::trace
