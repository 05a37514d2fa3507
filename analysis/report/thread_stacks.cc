#include "analysis/report/thread_stacks.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "analysis/hang/location.h"
#include "analysis/report/page_values.h"

namespace profctl::analysis::report {
namespace {

constexpr size_t kMaxBytes = 1 << 20;
constexpr size_t kMaxGroups = 500;
constexpr size_t kMaxFrames = 100;

void WriteFrames(std::string_view stack, JsonWriter& json) {
  const std::vector<std::string_view> frames = SplitFrames(stack);
  json.BeginArray();
  for (size_t i = 0; i < std::min(frames.size(), kMaxFrames); ++i) json.Value(PageText(frames[i]));
  if (frames.size() > kMaxFrames)
    json.Value(absl::StrCat("(", frames.size() - kMaxFrames, " more frames)"));
  json.End();
}

}  // namespace

void WriteThreadStacks(const Summary& summary, JsonWriter& json) {
  const size_t end = json.text().size() + kMaxBytes;
  json.BeginObject().Field("count", summary.stacks.size()).Key("groups").BeginArray();
  for (const StackGroup& group :
       std::span(summary.stacks).first(std::min(summary.stacks.size(), kMaxGroups))) {
    if (json.text().size() > end) break;
    const trace::ThreadState& thread = group.first(summary.info);
    json.BeginObject().Field("role", kStackRoleNames[static_cast<size_t>(group.role)]);
    json.Field("heading", PageText(DescribeStackGroup(summary.info, group), kSentenceBytes));
    WriteFrames(thread.python_stack, json.Key("python"));
    WriteFrames(thread.native_stack, json.Key("native"));
    json.End();
  }
  json.End().End();
}

}  // namespace profctl::analysis::report
