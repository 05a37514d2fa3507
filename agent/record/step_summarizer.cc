#include "agent/record/step_summarizer.h"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "agent/record/event_record.h"
#include "agent/record/step_archive.h"
#include "base/system_clock.h"

namespace profctl::agent {
namespace {

using PartKind = trace::SummaryPart::Kind;

// These parts are always there. The others are named as they first come, while there is room.
constexpr size_t kRest = 0;
constexpr size_t kOtherWait = 1;
constexpr size_t kDeviceWait = 2;
constexpr size_t kFixedParts = 3;

// A reading of the thread's use of the CPU takes half a microsecond, so a step gets one for each
// time that it is this long.
constexpr int64_t kNsPerCpuReading = 500'000;
// A shorter stretch counts as running, and less time off the CPU needs no cause. That spares most
// of the system calls.
constexpr int64_t kBriefNs = 100'000;
// Less time before a phase is only the way there, and is not worth a part.
constexpr int64_t kLeastGapNs = 200'000;

class PartNames {
 public:
  // Returns `otherwise` if there is no room.
  size_t Find(PartKind kind, std::string_view name, size_t otherwise) {
    char cut[sizeof(Name::text)];
    if (name.size() > sizeof cut) name = {cut, CopyOrCut(name, sizeof cut, cut)};
    // Relaxed: one thread adds at a time.
    const size_t count = count_.load(std::memory_order_relaxed);
    for (size_t i = 0; i < count; ++i) {
      if (names_[i].kind == kind && names_[i].view() == name) return kFixedParts + i;
    }
    if (count == std::size(names_)) return otherwise;
    names_[count].kind = kind;
    names_[count].size = name.copy(names_[count].text, name.size());
    count_.store(count + 1, std::memory_order_release);
    return kFixedParts + count;
  }

  std::vector<trace::SummaryPart> Read() const {
    std::vector<trace::SummaryPart> parts = {
        {PartKind::kRest}, {PartKind::kOtherWait}, {PartKind::kDeviceWait}};
    for (const Name& name : std::span(names_, count_.load(std::memory_order_acquire))) {
      parts.push_back({name.kind, std::string(name.view())});
    }
    return parts;
  }

 private:
  struct Name {
    std::string_view view() const { return {text, size}; }

    PartKind kind{};
    uint8_t size = 0;
    char text[126]{};
  };

  std::atomic<size_t> count_;
  Name names_[trace::kMaxSummaryParts - kFixedParts];
};

struct CpuUse {
  void ReadSwitches() {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    blocks = usage.ru_nvcsw;
    preemptions = usage.ru_nivcsw;
  }
  // The times that getrusage gives are as old as the last tick.
  void ReadClock() { running_ns = ReadClockNs(CLOCK_THREAD_CPUTIME_ID); }

  int64_t running_ns;
  int64_t blocks;
  int64_t preemptions;
};

// Only /proc tells how long a thread waited for a CPU, and the job's descriptors are not ours to
// use. Where it both blocked and was preempted, a fair scheduler kept it waiting for about as long
// as it ran, at most.
int64_t EstimatePreemptedNs(int64_t off_cpu_ns, const CpuUse& used) {
  if (used.preemptions <= 0) return 0;
  if (used.blocks <= 0) return off_cpu_ns;
  return std::min(off_cpu_ns / (used.blocks + used.preemptions) * used.preemptions,
                  used.running_ns);
}

struct LastPhase {
  uint32_t part;
  uint32_t ticket;  // 0 once it has ended.
  int64_t since_ns;
};

struct Transfers {
  uint64_t count;
  trace::SummaryTransfer list[trace::kMaxSummaryTransfers];
};

// What readers see, and what any thread adds to. Relaxed: the counts publish no other data.
struct Shared {
  StepArchive archive;
  PartNames names;
  LatestValues<LastPhase, 1> last_phase;
  LatestValues<Transfers, 1> transfers;
  std::atomic<int64_t> collectives;
  std::atomic<int64_t> collective_ns;
  std::atomic<int64_t> collection_ns;
  std::atomic<bool> is_off;
};
constinit Shared shared;

// The step that is under way. A stretch is the time from one edge of a phase or a step to the next.
class OpenSummary {
 public:
  void NextStep(int64_t number, bool is_same_thread) {
    const int64_t now_ns = MonotonicNs();
    if (wait_ticket_ != 0) EndWait(now_ns);
    if (!is_same_thread) step_.flags &= ~trace::StepSummary::kHasSplit;
    const bool had_split = EndStretch(now_ns, phase_);
    const int64_t ns = step_.start_ns != 0 ? now_ns - step_.start_ns : 0;
    if (ns > 0) Archive(ns);
    if (phase_ticket_ != 0) SetPhase(kRest, 0, now_ns);
    readings_left_ = ns / kNsPerCpuReading;
    if (!had_split && readings_left_ > 0) {
      cpu_.ReadClock();
      cpu_.ReadSwitches();
    }
    step_ = {.number = number,
             .start_ns = now_ns,
             .flags = (readings_left_ > 0 ? trace::StepSummary::kHasSplit : 0) | RecordedFlag()};
    wait_ns_ = 0;
    transfers_.count = 0;
  }

  uint32_t BeginPhase(std::string_view name) {
    if (phase_ticket_ != 0 || wait_ticket_ != 0) return 0;
    const int64_t now_ns = MonotonicNs();
    const bool is_gap = now_ns - stretch_ns_ >= kLeastGapNs;
    EndStretch(now_ns, is_gap ? shared.names.Find(PartKind::kBefore, name, kRest) : kRest);
    SetPhase(shared.names.Find(PartKind::kPhase, name, kRest), NewTicket(), now_ns);
    return phase_ticket_;
  }

  uint32_t BeginWait(PartKind kind, std::string_view group) {
    if (wait_ticket_ != 0) return 0;
    wait_ = kind == PartKind::kGroupWait    ? shared.names.Find(kind, group, kOtherWait)
            : kind == PartKind::kDeviceWait ? kDeviceWait
                                            : kOtherWait;
    wait_since_ns_ = MonotonicNs();
    return wait_ticket_ = NewTicket();
  }

  void End(uint32_t ticket) {
    if (ticket != wait_ticket_ && ticket != phase_ticket_) return;
    const int64_t now_ns = MonotonicNs();
    if (wait_ticket_ != 0) EndWait(now_ns);
    if (ticket != phase_ticket_) return;
    EndStretch(now_ns, phase_);
    SetPhase(kRest, 0, now_ns);
  }

  void Count(trace::SummaryTransfer transfer) {
    if (transfers_.count < std::size(transfers_.list))
      transfers_.list[transfers_.count++] = transfer;
  }

  void Forget() { step_.start_ns = 0; }

 private:
  static int64_t RecordedFlag() {
    return profctl_is_recording(~0U) != 0 ? trace::StepSummary::kRecorded : 0;
  }

  uint32_t NewTicket() { return ((tickets_ += 2) | 1) % (1U << kSummaryTicketBits); }

  void SetPhase(size_t part, uint32_t ticket, int64_t now_ns) {
    shared.last_phase.Add({static_cast<uint32_t>(ticket != 0 ? part : phase_), ticket, now_ns});
    phase_ = part;
    phase_ticket_ = ticket;
  }

  void EndWait(int64_t now_ns) {
    const int64_t ns = now_ns - wait_since_ns_;
    step_.parts[wait_].ns += ns;
    wait_ns_ += ns;
    stretch_wait_ns_ += ns;
    wait_ticket_ = 0;
  }

  // Returns whether it read the thread's use of the CPU.
  bool EndStretch(int64_t now_ns, size_t part) {
    const int64_t ns = now_ns - std::exchange(stretch_ns_, now_ns);
    const int64_t own_ns = ns - std::exchange(stretch_wait_ns_, 0);
    trace::PartTimes& times = step_.parts[part];
    times.ns += own_ns;
    const bool is_brief = ns < kBriefNs;
    if (!is_brief && readings_left_-- <= 0) step_.flags &= ~trace::StepSummary::kHasSplit;
    if ((step_.flags & trace::StepSummary::kHasSplit) == 0) return false;
    const CpuUse before = cpu_;
    if (is_brief) {
      cpu_.running_ns += own_ns;
    } else {
      cpu_.ReadClock();
      if (ns - (cpu_.running_ns - before.running_ns) >= kBriefNs) cpu_.ReadSwitches();
    }
    const CpuUse used{std::clamp<int64_t>(cpu_.running_ns - before.running_ns, 0, own_ns),
                      cpu_.blocks - before.blocks, cpu_.preemptions - before.preemptions};
    times.running_ns += used.running_ns;
    times.preempted_ns += EstimatePreemptedNs(own_ns - used.running_ns, used);
    return true;
  }

  void Archive(int64_t ns) {
    step_.ns = ns;
    step_.flags |= RecordedFlag();
    step_.collectives = shared.collectives.exchange(0, std::memory_order_relaxed);
    step_.collective_ns = shared.collective_ns.exchange(0, std::memory_order_relaxed);
    step_.collection_ns = shared.collection_ns.exchange(0, std::memory_order_relaxed);
    shared.archive.Add(step_, wait_ns_);
    if (transfers_.count > 0) shared.transfers.Add(transfers_);
  }

  trace::StepSummary step_;
  Transfers transfers_{};
  CpuUse cpu_{};
  int64_t readings_left_ = 0;
  int64_t stretch_ns_ = 0;  // When it began.
  int64_t stretch_wait_ns_ = 0;
  int64_t wait_ns_ = 0;  // In the whole step.
  int64_t wait_since_ns_ = 0;
  size_t phase_ = kRest;
  size_t wait_ = kOtherWait;
  uint32_t tickets_ = 0;
  uint32_t phase_ticket_ = 0;
  uint32_t wait_ticket_ = 0;
};

constinit OpenSummary open_summary;
// Whoever sets this may use `open_summary`. It is contended only where several threads take steps,
// and the loser's call is then left out.
constinit std::atomic<bool> summary_in_use = false;
// Only its address matters, which tells threads apart.
[[gnu::tls_model("initial-exec")]] constinit thread_local char thread_mark = 0;
// Relaxed: `summary_in_use` guards what depends on it.
constinit std::atomic<const char*> stepping_thread = nullptr;

template <typename Use>
uint32_t WithSummary(const Use& use) {
  if (summary_in_use.exchange(true, std::memory_order_acquire)) return 0;
  uint32_t ticket = 0;
  use(ticket);
  summary_in_use.store(false, std::memory_order_release);
  return ticket;
}

template <typename Use>
uint32_t OnSteppingThread(const Use& use) {
  return stepping_thread.load(std::memory_order_relaxed) == &thread_mark ? WithSummary(use) : 0;
}

}  // namespace

void KeepStepSummaries(bool on) { shared.is_off.store(!on, std::memory_order_relaxed); }

bool KeepsStepSummaries() { return !shared.is_off.load(std::memory_order_relaxed); }

void SummarizeStep(int64_t number) {
  WithSummary([number](uint32_t& /*ticket*/) {
    const char* const now = KeepsStepSummaries() ? &thread_mark : nullptr;
    const char* const before = stepping_thread.load(std::memory_order_relaxed);
    if (now != before) stepping_thread.store(now, std::memory_order_relaxed);
    now != nullptr ? open_summary.NextStep(number, now == before) : open_summary.Forget();
  });
}

uint32_t BeginSummaryPhase(std::string_view name) {
  return OnSteppingThread([name](uint32_t& ticket) { ticket = open_summary.BeginPhase(name); });
}

uint32_t BeginSummaryWait(PartKind kind, std::string_view group) {
  return OnSteppingThread([&](uint32_t& ticket) { ticket = open_summary.BeginWait(kind, group); });
}

void EndSummaryPart(uint32_t ticket) {
  if (ticket != 0) OnSteppingThread([ticket](uint32_t& /*new*/) { open_summary.End(ticket); });
}

void CountSummaryTransfer(trace::SummaryTransfer transfer) {
  OnSteppingThread([transfer](uint32_t& /*ticket*/) { open_summary.Count(transfer); });
}

void CountSummaryCollective() { shared.collectives.fetch_add(1, std::memory_order_relaxed); }

void AddSummaryCollectiveNs(int64_t ns) {
  shared.collective_ns.fetch_add(ns, std::memory_order_relaxed);
}

void AddSummaryCollectionNs(int64_t ns) {
  shared.collection_ns.fetch_add(ns, std::memory_order_relaxed);
}

trace::StepSummaries ReadStepSummaries(size_t count, int64_t from_ns, int64_t until_ns) {
  trace::StepSummaries summaries{.steps = shared.archive.Latest(count, from_ns, until_ns)};
  for (const auto [part, ticket, since_ns] : shared.last_phase.Read()) {
    summaries.last_phase = part;
    summaries.is_in_phase = ticket != 0;
    summaries.phase_age_ns = MonotonicNs() - since_ns;
  }
  for (const Transfers& last : shared.transfers.Read()) {
    summaries.transfers.assign(last.list, last.list + last.count);
  }
  // These come last, so that they name every part that the others use.
  summaries.parts = shared.names.Read();
  return summaries;
}

trace::StepHistory ReadStepHistory() { return shared.archive.History(); }

}  // namespace profctl::agent
