#include "convert/export/encoding/labels.h"

#include <algorithm>
#include <cmath>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"

namespace profctl::trace {
namespace {

void Append(std::string& out, int64_t value) { absl::StrAppend(&out, value); }
void Append(std::string& out, uint64_t value) { absl::StrAppend(&out, value); }
void Append(std::string& out, bool value) { out += value ? "true" : "false"; }
void Append(std::string& out, std::string_view value) { out += value; }

void Append(std::string& out, double value) {
  const std::string digits = FormatDouble(value);
  out += digits;
  if (std::isfinite(value) && digits.find_first_of(".e") == std::string::npos) out += ".0";
}

}  // namespace

std::string_view CutLabel(const Event& event) {
  if (event.cut_start) return event.cut_end ? "both" : "start";
  return event.cut_end ? "end" : "";
}

std::string TrackLabel(const Track& track) {
  if (track.id == kProcessTrack) return "process";
  if (track.tid == 0) return std::string(track.name.empty() ? "lane" : track.name);
  return absl::StrCat(track.name.empty() ? "thread" : track.name, " (tid ", track.tid, ")");
}

std::string InUseLabel(std::string_view allocator) {
  return absl::StrCat(allocator, " bytes in use");
}

std::string ClockLabel(const WorkerInfo& worker) {
  if (!worker.recorded) return "nothing recorded";
  if (worker.clock.by == AlignedBy::kWallClock) return "clock error unknown";
  return absl::StrCat("clock error at most ", worker.clock.error_ns, " ns");
}

void AppendValue(std::string& out, const ArgValue& value) {
  std::visit([&](auto typed) { Append(out, typed); }, value);
}

std::string ToNulFreeText(std::string_view bytes) {
  const auto is_plain = [](uint8_t byte) { return byte != 0 && byte < 0x80; };
  if (std::ranges::all_of(bytes, is_plain)) return std::string(bytes);
  return absl::StrReplaceAll(ToValidUtf8(bytes), {{std::string_view("\0", 1), "\\x00"}});
}

std::string CutText(std::string text, size_t max_bytes) {
  if (text.size() <= max_bytes) return text;
  size_t size = max_bytes;
  while ((text[size] & 0xc0) == 0x80) --size;
  text.resize(size);
  return text + "...";
}

}  // namespace profctl::trace
