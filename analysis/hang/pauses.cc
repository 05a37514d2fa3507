#include "analysis/hang/pauses.h"

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "analysis/hang/thresholds.h"

namespace profctl::analysis {
namespace {

constexpr std::string_view kSleepCalls[] = {"nanosleep", "clock_nanosleep"};
constexpr std::string_view kSyncCalls[] = {"fsync", "fdatasync", "sync_file_range", "msync"};
constexpr std::string_view kWriteCalls[] = {"write", "writev", "pwrite", "pwrite64", "pwritev"};
constexpr std::string_view kLongTaskWords[] = {
    "checkpoint", "ckpt", "save", "eval", "evaluate", "evaluation", "validate", "validation"};
// PyTorch's activation checkpointing and its compiled frames are part of an ordinary step.
constexpr std::string_view kStepFrames[] = {
    "(checkpoint.py:", "(checkpoint_wrapper.py:", "(eval_frame.py:"};

bool IsAnyOf(std::string_view text, std::span<const std::string_view> all) {
  return std::ranges::find(all, text) != all.end();
}

// The words of a name in snake_case or CamelCase, in lower case.
std::vector<std::string> WordsOfName(std::string_view name) {
  std::vector<std::string> words;
  char last = ' ';
  for (const char each : name) {
    if (absl::ascii_isalpha(each)) {
      if (!absl::ascii_isalpha(last) || (absl::ascii_isupper(each) && absl::ascii_islower(last))) {
        words.emplace_back();
      }
      words.back() += absl::ascii_tolower(each);
    }
    last = each;
  }
  return words;
}

// A name such as `train_and_evaluate` is around the steps too, and so shows nothing.
bool NamesLongTask(std::string_view name) {
  const std::vector<std::string> words = WordsOfName(name);
  return std::ranges::count(words, "train") == 0 &&
         std::ranges::any_of(words, [](const auto& word) { return IsAnyOf(word, kLongTaskWords); });
}

bool IsInLongTask(const Location& place) {
  const auto is_task_frame = [](std::string_view frame) {
    return NamesLongTask(frame.substr(0, frame.find('('))) &&
           std::ranges::none_of(kStepFrames,
                                [frame](auto file) { return absl::StrContains(frame, file); });
  };
  return std::ranges::any_of(place.thread->open_spans, NamesLongTask, &trace::OpenSpan::name) ||
         std::ranges::any_of(MeaningfulFrames(*place.thread), is_task_frame);
}

// A write to a file runs or is uninterruptible. One that is plainly blocked is to a full pipe or
// socket, which may never drain.
bool WritesFile(const trace::ThreadState& thread) {
  if (IsAnyOf(thread.system_call, kSyncCalls)) return true;
  if (thread.state == trace::RunState::kBlocked) return false;
  const std::string_view stack = thread.native_stack;
  const std::string_view innermost = stack.substr(0, stack.find(trace::kFrameSeparator));
  return IsAnyOf(thread.system_call, kWriteCalls) ||
         IsAnyOf(absl::StripPrefix(innermost, "__"), kWriteCalls);
}

}  // namespace

Pause PauseAt(const Location& place) {
  if (place.thread == nullptr) return Pause::kMayReturn;
  const trace::ThreadState& thread = *place.thread;
  if (thread.state == trace::RunState::kStopped) return Pause::kNone;
  if (WritesFile(thread) || IsInLongTask(place)) return Pause::kLongTask;
  const bool goes_on_alone = thread.state == trace::RunState::kRunning ||
                             thread.state == trace::RunState::kUnknown ||
                             IsAnyOf(thread.system_call, kSleepCalls);
  return goes_on_alone ? Pause::kMayReturn : Pause::kNone;
}

int64_t LongestPauseNs(Pause pause) {
  if (pause == Pause::kNone) return 0;
  return pause == Pause::kLongTask ? kLongTaskNs : kMayReturnNs;
}

}  // namespace profctl::analysis
