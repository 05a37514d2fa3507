#include "analysis/hang/stacks_text.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "analysis/hang/location.h"
#include "base/text.h"

namespace profctl::analysis {
namespace {

constexpr size_t kMaxLines = 28;
constexpr size_t kMaxFrames = 8;
constexpr size_t kNativeAbovePython = 3;
constexpr size_t kMaxLineBytes = 160;

std::string Line(std::string_view indent, std::string_view text) {
  size_t end = std::min(text.size(), kMaxLineBytes);
  while (end > 0 && end < text.size() && (text[end] & 0xc0) == 0x80) --end;  // Keep UTF-8 whole.
  return absl::StrCat(indent, ToTerminalText(text.substr(0, end)),
                      end < text.size() ? "...\n" : "\n");
}

void AddFrames(std::string_view stack, size_t most, std::string_view kind,
               std::vector<std::string>& lines) {
  std::vector<std::string_view> frames = SplitFrames(stack);
  const bool incomplete = !frames.empty() && frames.back() == trace::kIncompleteFrame;
  if (incomplete) frames.pop_back();
  const size_t shown = frames.size() > most + 1 ? most : frames.size();
  for (size_t i = 0; i < shown; ++i) lines.push_back(Line("    ", frames[i]));
  if (shown < frames.size()) {
    lines.push_back(absl::StrCat("    (", frames.size() - shown, " more ", kind, " frames",
                                 incomplete ? ", incomplete" : "", ")\n"));
  } else if (incomplete) {
    lines.push_back(Line("    ", trace::kIncompleteFrame));
  }
}

std::vector<std::string> Lines(const trace::CaptureInfo& info, const StackGroup& group,
                               bool whole) {
  const trace::ThreadState& thread = group.first(info);
  const std::string heading = DescribeStackGroup(info, group);
  if (!whole) {
    const std::string_view function = MeaningfulFunction(thread);
    return {Line("  ", function.empty() ? heading : absl::StrCat(heading, ", in ", function))};
  }
  std::vector<std::string> lines = {Line("  ", heading)};
  const bool is_python = !thread.python_stack.empty();
  AddFrames(thread.native_stack, is_python ? kNativeAbovePython : kMaxFrames, "native", lines);
  AddFrames(thread.python_stack, kMaxFrames - kNativeAbovePython, "Python", lines);
  return lines;
}

}  // namespace

std::string StacksText(const trace::CaptureInfo& info, std::span<const StackGroup> groups) {
  if (groups.empty()) return "";
  std::string text = "Stacks, innermost frame first:\n";
  size_t used = 0;
  for (; !groups.empty() && used < kMaxLines; groups = groups.subspan(1)) {
    std::vector<std::string> lines =
        Lines(info, groups[0], groups[0].role != StackGroup::Role::kIdle);
    if (used + lines.size() > kMaxLines) lines = Lines(info, groups[0], false);
    used += lines.size();
    for (const std::string& line : lines) text += line;
  }
  if (groups.empty()) return text;
  return absl::StrCat(text, "  and ", FormatCount(groups.size()),
                      " more; --json and the report have them\n");
}

}  // namespace profctl::analysis
