#include "analysis/model/stacks.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "analysis/frame.h"
#include "trace/model/event.h"

namespace profctl::analysis {
namespace {

constexpr size_t kMaxStackBytes = 32 << 20;
constexpr size_t kMaxFrameBytes = 512;

bool IsPyTorchs(const Frame& frame) {
  return frame.file.starts_with("torch/") || frame.file.starts_with("profctl/");
}

bool IsStandard(const Frame& frame) {
  return frame.file.starts_with("python3.") || frame.file.starts_with("<frozen ");
}

Stacks::Leaf LeafOf(const Frame& frame) {
  using enum Stacks::Leaf;
  if (IsPyTorchs(frame)) return kPyTorch;
  if (absl::StrContains(frame.file, "/asyncio/")) return kEventLoop;
  return absl::StrContains(frame.file, "/multiprocessing/") ? kProcessPool : kOther;
}

}  // namespace

uint32_t Stacks::Intern(std::string_view text) {
  const size_t hash = absl::HashOf(text);
  if (const auto known = stack_ids_.find(hash); known != stack_ids_.end()) return known->second;
  if (bytes_ > kMaxStackBytes) return 0;
  Stack stack{.is_whole = !text.ends_with(trace::kIncompleteFrame)};
  for (std::string_view each : absl::StrSplit(text, trace::kFrameSeparator, absl::SkipEmpty())) {
    each = each.substr(0, kMaxFrameBytes);
    const Frame frame = Frame::Parse(each);
    const bool is_python = !frame.source.empty();
    stack.awaits_loader |= frame.name.ends_with("_try_get_data");
    if (is_python ? IsPyTorchs(frame) || IsStandard(frame) : IsNativeRuntime(each)) {
      if (stack.lines.empty() && stack.leaf == Leaf::kOther) stack.leaf = LeafOf(frame);
      continue;
    }
    // The coroutine that the loop waits for is on no stack, and the line that runs the loop would
    // only mislead.
    if (stack.leaf == Leaf::kEventLoop) break;
    const auto [line, added] = line_ids_.try_emplace(each, lines_.size());
    if (added) {
      const auto function =
          function_ids_.try_emplace(absl::HashOf(frame.name, frame.file), function_ids_.size());
      lines_.push_back({std::string(each), function.first->second, is_python,
                        absl::StrContains(frame.file, '/')});
      bytes_ += 2 * (sizeof(Line) + each.size());
    }
    stack.lines.push_back(line->second);
  }
  std::ranges::reverse(stack.lines);
  bytes_ += (2 * sizeof(Stack)) + (stack.lines.size() * sizeof(uint32_t));
  stack_ids_.emplace(hash, stacks_.size());
  stacks_.push_back(std::move(stack));
  return stacks_.size() - 1;
}

}  // namespace profctl::analysis
