#include "convert/export/pprof_profile.h"

#include <utility>

#include "base/text.h"
#include "convert/export/encoding/wire.h"

namespace profctl::trace {
namespace {

// The field numbers of pprof's profile.proto, by message.
enum Profile : uint8_t {
  kSampleType = 1,
  kSample = 2,
  kMapping = 3,
  kLocation = 4,
  kFunction = 5,
  kStringTable = 6,
  kTimeNanos = 9,
  kDurationNanos = 10,
  kPeriodType = 11,
  kComment = 13,
};
enum ValueType : uint8_t { kType = 1, kUnit = 2 };
enum Sample : uint8_t { kLocationIds = 1, kValue = 2, kLabel = 3 };
enum Label : uint8_t { kKey = 1, kStr = 2 };
enum Mapping : uint8_t { kMappingId = 1, kHasFunctions = 7 };
enum Location : uint8_t { kLocationId = 1, kLocationMapping = 2, kLine = 4 };
enum Line : uint8_t { kLineFunction = 1 };
enum Function : uint8_t { kFunctionId = 1, kFunctionName = 2 };

constexpr uint64_t kOnlyMapping = 1;

// Past this, texts are forgotten and samples are written. An entry costs about kEntryBytes more
// than its key.
constexpr size_t kMaxRememberedBytes = 4 << 20;
constexpr size_t kEntryBytes = 96;

}  // namespace

PprofProfile::PprofProfile(ExportStream& out, std::string_view count_type,
                           std::string_view time_type)
    : out_(out) {
  Intern("");  // The format requires the empty string first.
  const auto write_type = [this](Profile field, std::string_view type, std::string_view unit) {
    std::string fields;
    AppendVarintField(fields, kType, Intern(type).index);
    AppendVarintField(fields, kUnit, Intern(unit).index);
    WriteField(field, fields);
  };
  write_type(kSampleType, count_type, "count");
  write_type(kSampleType, time_type, "nanoseconds");
  write_type(kPeriodType, time_type, "nanoseconds");
  // This keeps pprof from looking for binaries to take names from.
  std::string mapping;
  AppendVarintField(mapping, kMappingId, kOnlyMapping);
  AppendVarintField(mapping, kHasFunctions, 1);
  WriteField(kMapping, mapping);
}

std::string PprofProfile::Frame(std::string_view function) {
  Text& text = Intern(function.empty() ? "[unnamed]" : function);
  if (!std::exchange(text.is_function, true)) {
    std::string fields;
    AppendVarintField(fields, kFunctionId, text.index);
    AppendVarintField(fields, kFunctionName, text.index);
    WriteField(kFunction, fields);
    std::string line;
    AppendVarintField(line, kLineFunction, text.index);
    fields.clear();
    AppendVarintField(fields, kLocationId, text.index);
    AppendVarintField(fields, kLocationMapping, kOnlyMapping);
    AppendBytesField(fields, kLine, line);
    WriteField(kLocation, fields);
  }
  char bytes[kMaxVarintBytes];
  return {bytes, PutVarint(bytes, text.index)};
}

std::string PprofProfile::Label(std::string_view key, std::string_view value) {
  std::string fields;
  AppendVarintField(fields, kKey, Intern(key).index);
  AppendVarintField(fields, kStr, Intern(value).index);
  std::string label;
  AppendBytesField(label, kLabel, fields);
  return label;
}

void PprofProfile::Add(std::string_view stack, std::string_view labels, const PprofValues& values) {
  std::string fields;
  AppendBytesField(fields, kLocationIds, stack);
  fields += labels;
  const auto [sample, added] = samples_.try_emplace(std::move(fields));
  sample->second.Add(values);
  if (added) sample_bytes_ += sample->first.size() + kEntryBytes;
  if (sample_bytes_ > kMaxRememberedBytes) WriteSamples();
}

void PprofProfile::Finish(int64_t start_wall_ns, int64_t duration_ns,
                          std::span<const std::string> comments) {
  WriteSamples();
  std::string fields;
  AppendVarintField(fields, kTimeNanos, start_wall_ns);
  AppendVarintField(fields, kDurationNanos, duration_ns);
  for (const std::string& comment : comments)
    AppendVarintField(fields, kComment, Intern(comment).index);
  out_.Write(fields);
}

PprofProfile::Text& PprofProfile::Intern(std::string_view bytes) {
  if (text_bytes_ > kMaxRememberedBytes) {
    texts_.clear();
    text_bytes_ = 0;
  }
  const auto [text, added] = texts_.try_emplace(bytes, Text{.index = strings_});
  if (added) {
    ++strings_;
    text_bytes_ += bytes.size() + kEntryBytes;
    // pprof prints names as they are.
    WriteField(kStringTable, ToTerminalText(bytes));
  }
  return text->second;
}

void PprofProfile::WriteField(uint32_t field, std::string_view bytes) {
  char head[kMaxFieldBytes];
  out_.Write({head, PutBytesHead(head, field, bytes.size())});
  out_.Write(bytes);
}

void PprofProfile::WriteSamples() {
  for (const auto& [start, values] : samples_) {
    std::string fields = start;
    AppendVarintField(fields, kValue, values.count);
    AppendVarintField(fields, kValue, values.time_ns);
    WriteField(kSample, fields);
  }
  samples_.clear();
  sample_bytes_ = 0;
}

}  // namespace profctl::trace
