#include "agent/sources/sampler/young_threads.h"

#include <algorithm>
#include <utility>

#include "agent/os/job_threads.h"
#include "agent/sources/sampler/look_pacer.h"
#include "agent/sources/sampler/run_check.h"
#include "agent/sources/sampler/stack_reader.h"

namespace profctl::agent {
namespace {

constexpr size_t kMaxKeptStacks = 256;
// Of the threads that are new at one look, so many are tried.
constexpr size_t kMaxTriedThreads = 8;

}  // namespace

absl::Status YoungThreads::Start() {
  return thread_.Start("profctl-young", [this] { Run(); });
}

std::vector<std::string> YoungThreads::TakeStacks() {
  const MutexLock lock(mutex_);
  return std::exchange(stacks_, {});
}

void YoungThreads::Run() {
  StackReader reader(FrameLine::kFirst);
  std::vector<uint32_t> known = ListThreads();
  for (LookPacer pacer(/*shortest_ns=*/2'000'000, /*share=*/0.02);
       thread_.Sleep(pacer.NextPauseNs());) {
    std::ranges::sort(known);
    std::vector<uint32_t> young = ListThreads();
    const std::vector<uint32_t> before = std::exchange(known, young);
    std::erase_if(young, [&](uint32_t tid) { return std::ranges::binary_search(before, tid); });
    young.resize(std::min(young.size(), kMaxTriedThreads));
    for (const uint32_t tid : young) {
      if (!RunCheck().IsComputing(tid)) continue;
      SampledStack stack = reader.python().ReadNew(tid, known.size());
      if (stack.text.empty()) stack = reader.ReadRunning(tid);
      const MutexLock lock(mutex_);
      if (!stack.text.empty() && stacks_.size() < kMaxKeptStacks) {
        stacks_.push_back(std::move(stack.text));
      }
    }
  }
}

}  // namespace profctl::agent
