#include "agent/record/progress.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <functional>
#include <span>
#include <string_view>

#include "agent/record/event_record.h"
#include "agent/record/latest_values.h"
#include "agent/record/step_split.h"
#include "agent/record/step_summarizer.h"
#include "base/system_clock.h"
#include "profctl/c_api.h"

namespace profctl::agent {
namespace {

constexpr size_t kLabelBytes = 64;
constexpr size_t kMaxChannels = 4096;
constexpr size_t kMaxProbes = 64;
constexpr size_t kMaxReported = 1024;

// A short text, ended by a NUL, that can be read while it is being written.
class Label {
 public:
  void Store(std::string_view text) {
    uint64_t words[kWords] = {};
    CopyOrCut(text, kLabelBytes - 1, reinterpret_cast<char*>(words));
    for (size_t i = 0; i < kWords; ++i) words_[i].store(words[i], std::memory_order_release);
  }

  std::string Load() const {
    uint64_t words[kWords + 1] = {};
    for (size_t i = 0; i < kWords; ++i) words[i] = words_[i].load(std::memory_order_acquire);
    return reinterpret_cast<const char*>(words);
  }

 private:
  static constexpr size_t kWords = kLabelBytes / sizeof(uint64_t);

  std::atomic<uint64_t> words_[kWords];
};

// The times from one step's entry to the next.
using RecentIntervals = LatestValues<int64_t, kMaxRecentSteps>;

constinit RecentIntervals step_intervals{};
// Relaxed: it publishes no other data.
constinit std::atomic<uint32_t> leading_tid = 0;

void NoteLeadingThread() {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local uint32_t tid = 0;
  if (tid == 0) tid = syscall(SYS_gettid);
  leading_tid.store(tid, std::memory_order_relaxed);
}

// One numbered series: the steps, a group's collectives, or the sends to or receives from a peer.
// A reader tries again if `version_` was odd or changed while it read.
class Channel {
 public:
  // Whether this is, or has now become, the channel for `key`. Relaxed: a key publishes no other
  // data.
  bool Claim(uint64_t key) {
    uint64_t found = key_.load(std::memory_order_relaxed);
    if (found == 0 && key_.compare_exchange_strong(found, key, std::memory_order_relaxed)) {
      return true;
    }
    return found == key;
  }

  // Relaxed: it publishes no other data.
  bool used() const { return version_.load(std::memory_order_relaxed) != 0; }

  // Relaxed: the job itself orders the collectives of one group.
  int64_t Number(int64_t given) {
    if (given < 0) return static_cast<int64_t>(next_.fetch_add(1, std::memory_order_relaxed));
    next_.store(static_cast<uint64_t>(given) + 1, std::memory_order_relaxed);
    return given;
  }

  // Returns the version to give to Exit. Returns 0 if another thread is entering at this very
  // moment; that thread's entry is then the one reported.
  uint32_t Enter(int64_t number, std::string_view name, std::string_view group, int32_t peer,
                 RecentIntervals* recent = nullptr) {
    uint32_t version = version_.load(std::memory_order_relaxed) & ~1U;
    if (!version_.compare_exchange_strong(version, version + 1, std::memory_order_acquire)) {
      return 0;
    }
    if (version == 0) {
      group_.Store(group);
      peer_.store(peer, std::memory_order_release);
    }
    name_.Store(name);
    number_.store(number, std::memory_order_release);
    NoteEntry(version / 2, recent);
    version_.store(version + 2, std::memory_order_release);
    return version + 2;
  }

  void Exit(uint32_t version, bool is_collective) {
    // Relaxed: at worst a later entry has just come, and then the version stored here is ignored.
    if (version_.load(std::memory_order_relaxed) != version) return;
    const int64_t now_ns = MonotonicNs();
    exited_ns_.store(now_ns, std::memory_order_release);
    exited_version_.store(version, std::memory_order_release);
    if (is_collective && peer_.load(std::memory_order_relaxed) < 0) {
      AddSummaryCollectiveNs(now_ns - entered_ns_.load(std::memory_order_relaxed));
    }
  }

  std::optional<trace::Milestone> Read() const {
    // A writer may be preempted halfway, so the last try is accepted even if it is inconsistent.
    constexpr int kTries = 100;
    std::optional<trace::Milestone> entry;
    for (int i = 0; i < kTries; ++i) {
      const uint32_t version = version_.load(std::memory_order_acquire);
      if (version < 2) break;
      const bool inside = exited_version_.load(std::memory_order_acquire) != version;
      const int64_t entered_ns = entered_ns_.load(std::memory_order_acquire);
      const int64_t exited_ns = exited_ns_.load(std::memory_order_acquire);
      const int64_t now_ns = MonotonicNs();
      entry = {number_.load(std::memory_order_acquire),
               name_.Load(),
               group_.Load(),
               peer_.load(std::memory_order_acquire),
               now_ns - entered_ns,
               inside,
               inside ? 0 : now_ns - exited_ns,
               std::max(longest_ns_[0].load(std::memory_order_acquire),
                        longest_ns_[1].load(std::memory_order_acquire))};
      if (version % 2 == 0 && version_.load(std::memory_order_acquire) == version) break;
    }
    return entry;
  }

 private:
  // `count` is the number of earlier entries. Relaxed: an odd version makes this thread the only
  // writer.
  void NoteEntry(uint32_t count, RecentIntervals* recent) {
    constexpr uint32_t kEntriesInHalf = 16;
    const int64_t now_ns = MonotonicNs();
    const int64_t interval_ns = now_ns - entered_ns_.load(std::memory_order_relaxed);
    entered_ns_.store(now_ns, std::memory_order_release);
    if (count == 0) return;
    if (recent != nullptr) recent->Add(interval_ns);
    std::atomic<int64_t>& longest_ns = longest_ns_[(count / kEntriesInHalf) % 2];
    if (count % kEntriesInHalf == 0 || interval_ns > longest_ns.load(std::memory_order_relaxed)) {
      longest_ns.store(interval_ns, std::memory_order_release);
    }
  }

  std::atomic<uint64_t> key_;
  std::atomic<uint64_t> next_;
  std::atomic<uint32_t> version_;
  std::atomic<uint32_t> exited_version_;
  std::atomic<int64_t> number_;
  std::atomic<int64_t> entered_ns_;
  std::atomic<int64_t> exited_ns_;
  std::atomic<int64_t> longest_ns_[2];  // The longest interval in each of two alternating periods.
  std::atomic<int32_t> peer_;
  Label name_;
  Label group_;
};

// The first channel is for steps, and the rest are a hash table. Unused ones take no memory.
constinit Channel channels[1 + kMaxChannels];

// Null if the table is full.
Channel* FindChannel(std::string_view group, Direction direction, int32_t peer) {
  constexpr uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
  const uint64_t series = (static_cast<uint64_t>(peer) << 2) | static_cast<uint8_t>(direction);
  const uint64_t key = (std::hash<std::string_view>()(group) + (series * 2 * kOddMultiplier)) | 1;
  for (size_t probe = 0; probe < kMaxProbes; ++probe) {
    Channel& channel = channels[1 + (((key >> 32) + probe) % kMaxChannels)];
    if (channel.Claim(key)) return &channel;
  }
  return nullptr;
}

// A ticket holds a channel's version, above that its index, and above that a
// ticket for a part of the step's summary.
constexpr int kIndexShift = 32;
constexpr int kPartShift = 45;
static_assert(std::size(channels) <= 1 << (kPartShift - kIndexShift) &&
              kPartShift + kSummaryTicketBits <= 64);

uint64_t Ticket(const Channel& channel, uint32_t version) {
  return (static_cast<uint64_t>(&channel - channels) << kIndexShift) | version;
}

profctl_milestone BeginCollective(std::string_view name, profctl_text group, Direction direction,
                                  int32_t peer, int64_t sequence) {
  const EnteredCollective entered = EnterCollective(name, group, direction, peer, sequence);
  return {{RecordEvent({trace::Kind::kCollective, name}, {entered.args, entered.count}),
           entered.ticket | EnterWait(group, direction)}};
}

}  // namespace

uint64_t EnterStep(int64_t step) {
  NoteLeadingThread();
  SummarizeStep(step);
  return Ticket(channels[0], channels[0].Enter(step, trace::kStepName, {}, -1, &step_intervals));
}

EnteredCollective EnterCollective(std::string_view name, profctl_text group, Direction direction,
                                  int32_t peer, int64_t sequence) {
  if (!channels[0].used()) NoteLeadingThread();
  CountSummaryCollective();
  if (direction != Direction::kAll) CountSummaryTransfer({peer, direction == Direction::kSend});
  uint64_t ticket = 0;
  if (Channel* channel = FindChannel(View(group), direction, peer)) {
    sequence = channel->Number(sequence);
    ticket = Ticket(*channel, channel->Enter(sequence, name, View(group), peer));
  }
  // The numbers come first, so that a long name cannot crowd them out.
  EnteredCollective entered{ticket,
                            {IntArg(trace::kSequenceArg, sequence), IntArg(trace::kPeerArg, peer)},
                            direction == Direction::kAll ? 2U : 3U};
  entered.args[entered.count - 1] = TextArg(trace::kGroupArg, group);
  return entered;
}

uint64_t EnterPhase(std::string_view name) {
  return uint64_t{BeginSummaryPhase(name)} << kPartShift;
}

uint64_t EnterWait(profctl_text group, Direction direction) {
  using enum trace::SummaryPart::Kind;
  const bool is_known = direction == Direction::kAll && group.data != nullptr;
  return uint64_t{BeginSummaryWait(is_known ? kGroupWait : kOtherWait, View(group))} << kPartShift;
}

uint64_t EnterDeviceWait() {
  return uint64_t{BeginSummaryWait(trace::SummaryPart::Kind::kDeviceWait)} << kPartShift;
}

void ExitMilestone(uint64_t ticket) {
  EndSummaryPart(ticket >> kPartShift);
  const auto version = static_cast<uint32_t>(ticket);
  const uint64_t index = (ticket % (uint64_t{1} << kPartShift)) >> kIndexShift;
  if (version != 0 && index < std::size(channels)) channels[index].Exit(version, index > 0);
}

uint32_t LeadingThread() { return leading_tid.load(std::memory_order_relaxed); }

Progress ReadProgress(size_t recent_steps) {
  Progress progress{channels[0].Read()};
  const uint64_t intervals = step_intervals.count();
  progress.recent_step_ns =
      step_intervals.Read(intervals - std::min<uint64_t>(intervals, recent_steps), intervals);
  if (progress.step) progress.steps_entered = intervals + 1;
  for (const Channel& channel : std::span(channels).subspan(1)) {
    if (std::optional<trace::Milestone> entry = channel.Read()) {
      progress.collectives.push_back(*std::move(entry));
    }
  }
  std::ranges::sort(progress.collectives, {}, &trace::Milestone::age_ns);
  if (progress.collectives.size() > kMaxReported) progress.collectives.resize(kMaxReported);
  return progress;
}

}  // namespace profctl::agent

namespace agent = profctl::agent;
namespace trace = profctl::trace;

profctl_milestone profctl_step_begin(int64_t step) noexcept {
  const uint64_t ticket = agent::EnterStep(step);
  const profctl_arg number = agent::IntArg(trace::kStepArg, step);
  const profctl_milestone milestone{
      {agent::RecordEvent({trace::Kind::kStep, trace::kStepName}, {&number, 1}), ticket}};
  agent::AfterStepBegins(milestone);
  return milestone;
}

profctl_milestone profctl_phase_begin(profctl_text name, profctl_span span) noexcept {
  return {{span, agent::EnterPhase(agent::View(name))}};
}

profctl_milestone profctl_collective_begin(profctl_text name, profctl_text group,
                                           int64_t sequence) noexcept {
  return agent::BeginCollective(agent::View(name), group, agent::Direction::kAll, -1, sequence);
}

profctl_milestone profctl_send_begin(profctl_text group, int32_t peer, int64_t sequence) noexcept {
  return agent::BeginCollective("send", group, agent::Direction::kSend, peer, sequence);
}

profctl_milestone profctl_receive_begin(profctl_text group, int32_t peer,
                                        int64_t sequence) noexcept {
  return agent::BeginCollective("receive", group, agent::Direction::kReceive, peer, sequence);
}

void profctl_milestone_end(profctl_milestone milestone) noexcept {
  const auto [span, ticket] = milestone.opaque;
  if (span != 0) {
    agent::BeforeMilestoneEnds(milestone);
    profctl_span_end(span);
  }
  agent::ExitMilestone(ticket);
}
