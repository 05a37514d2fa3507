#include "agent/sources/sampler/young_threads.h"

#include <algorithm>
#include <map>
#include <random>
#include <utility>

#include "agent/os/job_threads.h"
#include "agent/sources/sampler/look_pacer.h"
#include "agent/sources/sampler/run_check.h"
#include "agent/sources/sampler/stack_reader.h"

namespace profctl::agent {
namespace {

constexpr size_t kMaxKeptStacks = 256;
// A sampler has found an older thread, and has most of its time.
constexpr int64_t kYoungNs = 100'000'000;
constexpr size_t kMaxTriedThreads = 16;  // At one look.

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
  std::map<uint32_t, int64_t> found_ns;  // By tid.
  for (const uint32_t tid : ListThreads()) found_ns[tid] = 0;
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): any order will do.
  for (LookPacer pacer(/*shortest_ns=*/2'000'000, /*share=*/0.02);
       thread_.Sleep(pacer.NextPauseNs());) {
    const std::map<uint32_t, int64_t> before = std::exchange(found_ns, {});
    const int64_t now_ns = MonotonicNs();
    std::vector<uint32_t> young;
    for (const uint32_t tid : ListThreads()) {
      const auto known = before.find(tid);
      found_ns[tid] = known != before.end() ? known->second : now_ns;
      if (now_ns - found_ns[tid] < kYoungNs) young.push_back(tid);
    }
    std::ranges::shuffle(young, random);
    young.resize(std::min(young.size(), kMaxTriedThreads));
    for (const uint32_t tid : young) {
      if (!RunCheck().IsComputing(tid)) continue;
      SampledStack stack = reader.python().ReadNew(tid, found_ns.size());
      if (stack.text.empty()) stack = reader.ReadRunning(tid);
      const MutexLock lock(mutex_);
      if (!stack.text.empty() && stacks_.size() < kMaxKeptStacks) {
        stacks_.push_back(std::move(stack.text));
      }
    }
  }
}

}  // namespace profctl::agent
