#include "analysis/hang/stack_groups.h"

#include <algorithm>
#include <map>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "analysis/hang/location.h"
#include "analysis/hang/thread_text.h"
#include "analysis/worker_names.h"

namespace profctl::analysis {
namespace {

using Role = StackGroup::Role;
using trace::ThreadState;

// Returns text such as "step > load_batch". It has no numbers, so that ranks at different steps are
// still grouped together.
std::string SpanPath(const ThreadState& thread) {
  constexpr size_t kMaxNamed = 4;
  const size_t named = std::min(thread.open_spans.size(), kMaxNamed);
  std::string path = named < thread.open_spans.size() ? "..." : "";
  for (const trace::OpenSpan& span : std::span(thread.open_spans).last(named)) {
    absl::StrAppend(&path, path.empty() ? "" : " > ", span.name);
  }
  return path;
}

}  // namespace

std::vector<StackGroup> GroupStacks(const trace::CaptureInfo& info, const Verdict& verdict) {
  std::vector<bool> blamed(info.workers.size());
  for (const Finding& finding : verdict.findings) {
    if (!finding.hang) continue;
    for (const size_t worker : finding.workers) blamed[worker] = true;
  }
  std::vector<StackGroup> groups;
  std::map<std::tuple<std::string_view, std::string_view, std::string, std::string>, size_t>
      indices;
  for (size_t w = 0; w < info.workers.size(); ++w) {
    const ThreadState* primary = PrimaryThread(info.workers[w]);
    for (size_t t = 0; t < info.workers[w].threads.size(); ++t) {
      const ThreadState& thread = info.workers[w].threads[t];
      if (thread.tid == 0) continue;
      Role role = thread.state == trace::RunState::kBlocked && thread.open_spans.empty()
                      ? Role::kIdle
                      : Role::kBusy;
      if (&thread == primary || (thread.leads && info.workers[w].step)) {
        role = blamed[w] ? Role::kCulprit : Role::kLeading;
      }
      const auto [entry, added] = indices.try_emplace(
          {thread.native_stack, thread.python_stack, DescribeState(thread), SpanPath(thread)},
          groups.size());
      StackGroup& group = added ? groups.emplace_back() : groups[entry->second];
      group.role = std::min(group.role, role);
      group.threads.push_back({w, t});
    }
  }
  std::ranges::stable_sort(groups, {}, [](const StackGroup& group) {
    return std::pair(group.role, group.threads.size());
  });
  return groups;
}

std::string DescribeStackGroup(const trace::CaptureInfo& info, const StackGroup& group) {
  const ThreadState& first = group.first(info);
  std::vector<RankOrAddress> workers;
  bool one_name = !first.name.empty();
  for (size_t i = 0; i < group.threads.size(); ++i) {
    const auto [worker, thread] = group.threads[i];
    one_name &= info.workers[worker].threads[thread].name == first.name;
    if (i == 0 || worker != group.threads[i - 1].worker) {
      workers.push_back({info.workers[worker].rank, info.workers[worker].address});
    }
  }
  std::string text =
      absl::StrCat(NameRanks(std::move(workers)), ", ",
                   group.threads.size() == 1 ? absl::StrCat("thread ", first.tid)
                                             : absl::StrCat(group.threads.size(), " threads"));
  if (one_name) absl::StrAppend(&text, " `", first.name, "`");
  if (const std::string state = DescribeState(first); !state.empty())
    absl::StrAppend(&text, ": ", state);
  if (!first.open_spans.empty()) absl::StrAppend(&text, ", inside ", SpanPath(first));
  return text;
}

}  // namespace profctl::analysis
