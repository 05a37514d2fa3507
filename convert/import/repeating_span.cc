#include "convert/import/repeating_span.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "base/status_macros.h"

namespace profctl::trace {
namespace {

// Two spans of a name are as likely a warm-up and a run as a loop.
constexpr uint64_t kMinRepeats = 3;
// A span that is less of its thread's time than this is only a part of the loop.
constexpr double kMinShareOfThread = 0.5;
// These bound the memory, for all workers together.
constexpr size_t kMaxRepeatCandidates = 1 << 16;
constexpr size_t kMaxRepeatNameBytes = 256;

// A framework's operators repeat too, but many times in a step.
constexpr std::string_view kOperatorPrefixes[] = {"aten::", "autograd::", "c10d::"};

// "iteration 12" gives "iteration *". The result is empty for a name that cannot be a step's.
std::string PatternOf(const Name& name) {
  const bool is_operator = std::ranges::any_of(
      kOperatorPrefixes, [&](std::string_view prefix) { return name.text.starts_with(prefix); });
  if (is_operator || name.text.size() > kMaxRepeatNameBytes ||
      (name.kind != Kind::kSpan && name.kind != Kind::kNvtxRange)) {
    return "";
  }
  std::string pattern;
  for (const char each : name.text) {
    if (!absl::ascii_isdigit(each)) {
      pattern += each;
    } else if (!pattern.ends_with('*')) {
      pattern += '*';
    }
  }
  return pattern == "*" ? "" : pattern;
}

struct Extent {
  void Add(const Event& event) {
    from_ns = std::min(from_ns, event.start_ns);
    to_ns = std::max(to_ns, event.end_ns);
  }

  int64_t from_ns = kMaxTimeNs;
  int64_t to_ns = 0;
};

// The spans of one pattern at one depth of one thread, which therefore do not overlap.
struct SpanRepeats {
  std::string name;  // The pattern, once two names have differed.
  uint64_t count = 0;
  int64_t total_ns = 0;
};

struct ThreadRepeats {
  Extent extent;
  std::map<std::pair<std::string, uint16_t>, SpanRepeats> spans;
};

class RepeatSurvey {
 public:
  // Returns false at a marked step.
  bool Add(const EventBatch& batch) {
    std::vector<std::optional<std::string>> patterns(batch.names.size());
    for (const Event& event : batch.events) {
      const Name& name = batch.names[event.name];
      if (name.kind == Kind::kStep) return false;
      const Track& track = batch.tracks[event.track];
      if (track.tid == 0 || IsInstant(name.kind) || name.kind == Kind::kVerboseSpan) continue;
      ThreadRepeats& thread = workers_[batch.worker][track.id];
      thread.extent.Add(event);
      if (event.self_ns == event.duration_ns()) continue;
      std::optional<std::string>& pattern = patterns[event.name];
      if (!pattern) pattern = PatternOf(name);
      if (pattern->empty()) continue;
      auto found = thread.spans.find({*pattern, event.depth});
      if (found == thread.spans.end()) {
        if (candidates_ == kMaxRepeatCandidates) continue;
        ++candidates_;
        found = thread.spans.insert({{*pattern, event.depth}, {std::string(name.text)}}).first;
      }
      SpanRepeats& repeats = found->second;
      if (repeats.name != name.text) repeats.name = *pattern;
      ++repeats.count;
      repeats.total_ns += event.duration_ns();
    }
    return true;
  }

  std::optional<std::string> Best() const {
    struct Support {
      std::string name;
      size_t workers = 0;
      size_t last_worker = 0;
      double total_ns = 0;
      uint16_t depth = 0;
    };
    std::map<std::string, Support> patterns;
    for (const auto& [worker, threads] : workers_) {
      for (const auto& [track, thread] : threads) {
        const auto whole_ns = static_cast<double>(thread.extent.to_ns - thread.extent.from_ns);
        for (const auto& [key, repeats] : thread.spans) {
          const auto total_ns = static_cast<double>(repeats.total_ns);
          if (repeats.count < kMinRepeats || total_ns < kMinShareOfThread * whole_ns) continue;
          Support& support = patterns.try_emplace(key.first, Support{repeats.name}).first->second;
          if (support.name != repeats.name) support.name = key.first;
          if (std::exchange(support.last_worker, worker + 1) != worker + 1) ++support.workers;
          support.total_ns += total_ns;
          support.depth = key.second;
        }
      }
    }
    const auto best = std::ranges::max_element(patterns, {}, [](const auto& each) {
      return std::tuple(each.second.workers, each.second.total_ns, -each.second.depth);
    });
    if (best == patterns.end() || 2 * best->second.workers <= workers_.size()) return std::nullopt;
    return best->second.name;
  }

 private:
  std::map<size_t, std::map<uint64_t, ThreadRepeats>> workers_;
  size_t candidates_ = 0;
};

}  // namespace

absl::StatusOr<std::optional<std::string>> FindRepeatingSpan(const Selection& selection,
                                                             CaptureReader& reader) {
  RepeatSurvey survey;
  const absl::Status read = reader.Read(selection, [&](const EventBatch& batch) {
    return survey.Add(batch) ? absl::OkStatus() : absl::CancelledError();
  });
  if (absl::IsCancelled(read)) return std::nullopt;
  RETURN_IF_ERROR(read);
  return survey.Best();
}

}  // namespace profctl::trace
