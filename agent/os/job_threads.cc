#include "agent/os/job_threads.h"

#include <dirent.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "agent/os/proc_file.h"
#include "base/system_clock.h"

namespace profctl::agent {
namespace {

constexpr char kTaskFolder[] = "/proc/self/task";
constexpr size_t kExaminedAtFirst = 128;
constexpr size_t kExaminedPerUpdate = 32;
// List the threads this often even if their count is unchanged, since one may replace another.
constexpr int64_t kRelistNs = 50'000'000;
// Listing may use at most 1/kListingShare of a core.
constexpr int64_t kListingShare = 100;
constexpr uint8_t kMaxLooks = 3;

constexpr uint64_t Bit(int signal) { return uint64_t{1} << (signal - 1); }

// The agent's threads all have the mask that SignalsBlocked sets. That tells them from the threads
// of a program whose own name begins as theirs do.
constexpr uint64_t kGlibcSignals = Bit(32) | Bit(33);
constexpr uint64_t kAgentMask =
    ~(Bit(SIGKILL) | Bit(SIGSTOP) | kGlibcSignals | Bit(SIGSEGV) | Bit(SIGBUS) | Bit(SIGFPE) |
      Bit(SIGILL) | Bit(SIGSYS) | Bit(SIGTRAP));

std::vector<uint32_t> ListIds(const char* path) {
  std::vector<uint32_t> ids;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path), closedir);
  if (folder == nullptr) return ids;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this thread's own.
  while (const dirent* entry = readdir(folder.get())) {
    if (const std::optional<uint64_t> id = ParseNumber(entry->d_name)) ids.push_back(*id);
  }
  return ids;
}

}  // namespace

bool ThreadStatus::IsAgents() const {
  return has_agent_name &&
         (blocked_signals == kAgentMask || (blocked_signals & kGlibcSignals) == kGlibcSignals);
}

std::optional<ThreadStatus> ReadThreadStatus(uint32_t tid) {
  char buffer[4096];
  const std::string_view text =
      ReadProcFile(absl::StrCat(kTaskFolder, "/", tid, "/status").c_str(), buffer);
  const std::string_view state = WordAfter(text, "State:");
  if (state.empty() || state == "Z" || state == "X") return std::nullopt;
  const std::string_view name = absl::StripPrefix(text.substr(0, text.find('\n')), "Name:\t");
  return ThreadStatus{
      .runnable = state == "R",
      .blocked_signals = ParseNumber(WordAfter(text, "SigBlk:"), 16).value_or(0),
      .has_agent_name = name.starts_with("profctl"),
      .state = state[0],
      .name = std::string(name),
      .preemptions = NumberAfter(text, "nonvoluntary_ctxt_switches:").value_or(0),
  };
}

std::vector<uint32_t> ListThreads() { return ListIds(kTaskFolder); }

std::vector<uint32_t> ListProcesses() { return ListIds("/proc"); }

std::optional<int64_t> ReadThreadCpuNs(uint32_t tid) {
  // This is the kernel's encoding. pthread_getcpuclockid gives the same, but needs a pthread_t.
  const auto clock = static_cast<clockid_t>((~tid << 3) | 6);
  timespec used{};
  if (clock_gettime(clock, &used) != 0) return std::nullopt;
  return (used.tv_sec * 1'000'000'000) + used.tv_nsec;
}

JobThreads::Changes JobThreads::Update(std::span<const uint32_t> known, bool want_others) {
  Changes changes;
  const bool first = listings_ == 0;
  if (ListingIsDue()) List(changes);
  for (const uint32_t tid : known) {
    Thread& thread = threads_.try_emplace(tid, Thread{listings_, !first}).first->second;
    if (!std::exchange(thread.reported, true)) changes.arrived.push_back({tid, thread.is_new});
  }
  if (want_others) Examine(first ? kExaminedAtFirst : kExaminedPerUpdate, changes);
  return changes;
}

bool JobThreads::ListingIsDue() const {
  const int64_t age_ns = MonotonicNs() - listed_ns_;
  if (age_ns < listing_cost_ns_ * kListingShare) return false;
  // The folder has two links, and one for each thread.
  struct stat folder{};
  return age_ns >= kRelistNs || threads_.size() != listed_count_ ||
         (stat(kTaskFolder, &folder) == 0 && folder.st_nlink != listed_count_ + 2);
}

void JobThreads::List(Changes& changes) {
  const int64_t cpu_before_ns = ReadClockNs(CLOCK_THREAD_CPUTIME_ID);
  const std::vector<uint32_t> tids = ListThreads();
  if (tids.empty()) return;  // The job may be out of descriptors for the moment.
  ++listings_;
  std::vector<std::pair<int64_t, uint32_t>> found;
  for (const uint32_t tid : tids) {
    const auto [thread, added] = threads_.try_emplace(tid, Thread{.is_new = listings_ > 1});
    thread->second.listing = listings_;
    if (added) found.emplace_back(0, tid);
  }
  std::erase_if(threads_, [&](const auto& entry) {
    // A listing can skip a live thread when others end during it.
    if (entry.second.listing == listings_ || ReadThreadCpuNs(entry.first)) return false;
    if (entry.second.reported) changes.ended.push_back(entry.first);
    return true;
  });
  std::erase_if(unexamined_, [&](uint32_t tid) { return !threads_.contains(tid); });
  listed_count_ = threads_.size();
  listing_cost_ns_ = ReadClockNs(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns;
  listed_ns_ = MonotonicNs();

  for (auto& [cpu_ns, tid] : found) cpu_ns = ReadThreadCpuNs(tid).value_or(0);
  std::ranges::sort(found);
  for (const auto& [cpu_ns, tid] : found) unexamined_.push_front(tid);
}

void JobThreads::Examine(size_t count, Changes& changes) {
  for (count = std::min(count, unexamined_.size()); count > 0; --count) {
    const uint32_t tid = unexamined_.front();
    unexamined_.pop_front();
    Thread& thread = threads_[tid];
    if (thread.reported) continue;
    const std::optional<ThreadStatus> status = ReadThreadStatus(tid);
    const bool has_agent_mask = status && status->blocked_signals == kAgentMask;
    if (has_agent_mask && status->has_agent_name) continue;
    // A thread that is being created has its creator's name, and glibc blocks every signal in it.
    const bool unsure =
        has_agent_mask || (status && (status->blocked_signals & kGlibcSignals) != 0);
    if (!status || status->IsAgents() || (unsure && ++thread.looks < kMaxLooks)) {
      unexamined_.push_back(tid);
      continue;
    }
    thread.reported = true;
    changes.arrived.push_back({tid, thread.is_new});
  }
}

}  // namespace profctl::agent
