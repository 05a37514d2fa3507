#include "agent/consumers/session.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <limits>
#include <utility>

#include "agent/consumers/ring.h"
#include "agent/record/op_detail.h"
#include "profctl/c_api.h"

namespace profctl::agent {
namespace {

// How often the drain polls. Threads never wake it, since that would cost them a system call.
constexpr int64_t kPassNs = 10'000'000;
// How often it polls while a window waits for a source.
constexpr int64_t kSourcePollNs = 2'000'000;
// With the wait for the next pass, a chunk goes out at least every 100 ms.
constexpr int64_t kChunkNs = 75'000'000;
constexpr int64_t kPatientChunkNs = 1'000'000'000;

// How long before a window a span is said to begin whose start is unknown. It is more than any
// reader widens a window by.
constexpr int64_t kBeforeWindowNs = 100'000;

// The bytes of all chunks still referenced, including those of finished sessions. Relaxed: it is
// only a count.
constinit std::atomic<size_t> live_chunk_bytes = 0;

// Releases the pages of a string that is about to be freed. Small, longer-lived blocks keep malloc
// from reusing the holes that large chunks leave, so a ring's heap would grow to twice its size.
void GivePagesToKernel(std::string& bytes) {
  constexpr size_t kPage = 4096;
  if (bytes.size() < 4 * kPage) return;
  const size_t skipped = -reinterpret_cast<uintptr_t>(bytes.data()) % kPage;
  madvise(bytes.data() + skipped, (bytes.size() - skipped) / kPage * kPage, MADV_DONTNEED);
}

struct CountedChunk {
  explicit CountedChunk(trace::Chunk given) : chunk(std::move(given)) {
    live_chunk_bytes.fetch_add(chunk.bytes.size(), std::memory_order_relaxed);
  }
  CountedChunk(const CountedChunk&) = delete;
  CountedChunk& operator=(const CountedChunk&) = delete;
  ~CountedChunk() {
    live_chunk_bytes.fetch_sub(chunk.bytes.size(), std::memory_order_relaxed);
    GivePagesToKernel(chunk.bytes);
  }

  trace::Chunk chunk;
};

}  // namespace

Session::Session(const Clock& clock, Drain& drain, const Budget& budget)
    : clock_(clock),
      drain_(drain),
      queue_bytes_(budget.queue_bytes),
      sources_(budget.source_bytes),
      packer_(clock, budget.chunk_bytes, std::bind_front(&Session::Deliver, this)) {}

Session::~Session() {
  members_.clear();
  PublishCategories();
}

void Session::Add(std::shared_ptr<Consumer> consumer) {
  sources_.Start(consumer->options());
  drain_.SetAside(sources_.borrowed_bytes());
  const int64_t start_ns = consumer->options().start_ns.value_or(clock_.NowNs());
  members_.push_back({.consumer = std::move(consumer), .start_ns = start_ns});
}

void Session::PublishCategories(std::optional<int64_t> now_ns) const {
  uint32_t categories = 0;
  for (const Member& member : members_) {
    if (member.stage != Stage::kOpen || member.consumer->paused()) continue;
    categories |= member.consumer->options().categories;
  }
  // Every thread reads this cache line constantly, so write it only when the value changes.
  if (__atomic_load_n(&profctl_recorded_kinds, __ATOMIC_RELAXED) == categories) return;
  if ((categories & trace::kKernelCategory) != 0 && profctl_is_recording(PROFCTL_KIND_SPAN) == 0) {
    drain_.NoteSpansBegin(now_ns.value_or(clock_.NowNs()) - kBeforeWindowNs);
  }
  // Sequentially consistent, so that it is visible before a window's end is timed.
  __atomic_store_n(&profctl_recorded_kinds, categories, __ATOMIC_SEQ_CST);
}

void Session::OpenDueWindows() {
  for (Member& member : members_) {
    if (member.stage != Stage::kWaiting) continue;
    if (clock_.NowNs() < member.start_ns && !member.consumer->stop_request()) continue;
    if (sources_.Starting(member.consumer->options().categories)) continue;
    // Events packed so far belong to the other consumers, so end the chunk here.
    packer_.Seal();
    const ConsumerOptions& options = member.consumer->options();
    const int64_t now_ns = clock_.NowNs();
    member.end_ns = options.start_ns.value_or(now_ns) + options.duration_ns;
    member.dropped_before = drain_.dropped();
    if (!options.continues && std::ranges::none_of(members_, [](const Member& other) {
          return other.stage == Stage::kOpen &&
                 (other.consumer->options().categories & trace::kMemoryCategory) != 0;
        })) {
      ResetAllocators();
    }
    member.stage = Stage::kOpen;
    if (Ring* ring = member.ring()) ring->Open(now_ns - kEdgeNs, member.dropped_before);
    PublishCategories(now_ns);
    member.consumer->Open(now_ns - kEdgeNs, sources_.Report(options.categories));
    drain_.RepeatOpenSpans(packer_);
  }
}

void Session::CloseDueWindows() {
  for (Member& member : members_) {
    if (member.stage != Stage::kOpen) continue;
    member.end_ns = std::min(member.end_ns, member.consumer->latest_end_ns());
    const bool due = clock_.NowNs() >= member.end_ns;
    const std::optional<Consumer::Ending> request = member.consumer->stop_request();
    if (!due && !request) continue;
    member.stage = Stage::kClosed;
    PublishCategories();
    member.consumer->Close(
        {clock_.NowNs() + kEdgeNs, request && !due ? *request : Consumer::Ending::kDeadline});
  }
}

std::vector<std::shared_ptr<const trace::Chunk>> Session::SendOpenSpans() {
  packer_.Seal();
  sending_open_spans_ = true;
  drain_.RepeatOpenSpans(packer_);
  packer_.Seal();
  sending_open_spans_ = false;
  return std::exchange(open_span_chunks_, {});
}

void Session::MeetRingRequests(int64_t end_ns) {
  for (Member& member : members_) {
    const std::optional<uint64_t> request = std::exchange(member.ring_request, {});
    if (!request) continue;
    std::vector<std::shared_ptr<const trace::Chunk>> closing = SendOpenSpans();
    member.consumer->SetSources(sources_.Report(member.consumer->options().categories));
    member.consumer->options().ring->Mark(*request, end_ns, drain_.dropped(), std::move(closing));
  }
}

// The last chunks list every open span, and are never dropped: a reader that missed chunks could
// not otherwise tell which spans had ended in them.
void Session::FinishClosedWindows() {
  SendOpenSpans();
  std::erase_if(members_, [this](const Member& member) {
    if (member.stage != Stage::kFinishing) return false;
    member.consumer->SetSources(sources_.Report(member.consumer->options().categories));
    member.consumer->Finish();
    return true;
  });
  uint32_t wanted = 0;
  for (const Member& member : members_) wanted |= member.consumer->options().categories;
  sources_.KeepOnly(wanted);
  drain_.SetAside(sources_.borrowed_bytes());
  if ((wanted & (trace::kGpuCategory | trace::kStepCategory)) == 0) drain_.added().ForgetSpans();
  if ((wanted & trace::kKernelCategory) == 0) drain_.added().ForgetScheduling();
}

void Session::Deliver(const trace::ChunkEncoder& encoder, absl::FunctionRef<trace::Chunk()> seal) {
  size_t queues = 0;
  for (const Member& member : members_) {
    queues += member.consumer->options().ring == nullptr ? 1 : 0;
    if (member.ring() != nullptr && !sending_open_spans_) member.ring()->KeepTails(encoder);
  }
  const bool has_room = live_chunk_bytes.load(std::memory_order_relaxed) < queue_bytes_;
  const auto counted = std::make_shared<const CountedChunk>(seal());
  const std::shared_ptr<const trace::Chunk> shared(counted, &counted->chunk);
  if (sending_open_spans_) open_span_chunks_.push_back(shared);
  for (const Member& member : members_) {
    if (member.ring() != nullptr && !sending_open_spans_) {
      member.ring()->Add(shared, drain_.dropped(), [this] {
        return live_chunk_bytes.load(std::memory_order_relaxed) > queue_bytes_ / 8 * 7;
      });
    }
    if (member.stage == Stage::kWaiting || member.consumer->options().ring != nullptr) continue;
    size_t budget_bytes = has_room ? queue_bytes_ / std::max<size_t>(queues, 1) : 0;
    if (member.consumer->options().held)
      budget_bytes = std::min(budget_bytes, queue_bytes_ / 4 * 3);
    const bool essential = sending_open_spans_ && member.stage == Stage::kFinishing;
    member.consumer->Offer(shared, essential ? std::numeric_limits<size_t>::max() : budget_bytes);
  }
  // A pass over full buffers takes long, and must not keep a window open past its end.
  CloseDueWindows();
}

void Session::ReportDrops() {
  const trace::Dropped dropped = drain_.dropped();
  for (const Member& member : members_) {
    if (member.stage == Stage::kWaiting) continue;
    const bool wants_gpu = (member.consumer->options().categories & trace::kGpuCategory) != 0;
    trace::Dropped since = dropped - member.dropped_before;
    if (!wants_gpu) since.gpu = 0;
    member.consumer->SetRecorderDrops(since);
  }
}

uint32_t Session::CategoriesAt(Stage stage) const {
  uint32_t categories = 0;
  for (const Member& member : members_) {
    if (member.stage == stage) categories |= member.consumer->options().categories;
  }
  return categories;
}

void Session::Collect(bool closing) {
  // Measure the offset twice: an interrupt can only make it larger, so the smaller one is right.
  const auto offset_ns = [this] {
    const int64_t before_ns = MonotonicNs();
    return clock_.NowNs() - before_ns;
  };
  drain_.added().set_offset_ns(std::min(offset_ns(), offset_ns()));
  const int64_t until_ns = clock_.NowNs() + kEdgeNs;
  sources_.Collect({drain_.RecordingTids(), closing, CategoriesAt(Stage::kFinishing),
                    CategoriesAt(Stage::kOpen)},
                   drain_.added());
  drain_.Collect(packer_, closing ? std::max(until_ns, clock_.NowNs()) : until_ns);
}

int64_t Session::Advance(bool seal) {
  const int64_t next_pass_ns = clock_.NowNs() + kPassNs;
  PublishCategories();  // A consumer may have paused.
  CloseDueWindows();
  bool finishing = false;
  for (Member& member : members_) {
    if (member.stage != Stage::kClosed) continue;
    member.settling = !sources_.Settle(member.consumer->options().categories);
    if (member.settling) continue;
    member.stage = Stage::kFinishing;
    finishing = true;
  }
  bool asked = false;
  for (Member& member : members_) {
    if (member.ring() != nullptr) member.ring_request = member.ring()->Request();
    asked |= member.ring_request.has_value();
  }
  const int64_t pass_ns = clock_.NowNs();
  Collect(finishing || asked);
  ReportDrops();
  MeetRingRequests(pass_ns);
  if (finishing) FinishClosedWindows();
  OpenDueWindows();
  const bool is_patient = std::ranges::any_of(
      members_, [](const Member& member) { return member.consumer->options().is_patient; });
  if (seal || clock_.NowNs() - packer_.sealed_ns() >= (is_patient ? kPatientChunkNs : kChunkNs)) {
    packer_.Seal();
  }

  int64_t next_ns = next_pass_ns;
  for (const Member& member : members_) {
    if (member.settling || (member.stage == Stage::kWaiting &&
                            sources_.Starting(member.consumer->options().categories))) {
      next_ns = std::min(next_ns, pass_ns + kSourcePollNs);
      continue;
    }
    if (member.stage == Stage::kClosed) return 0;
    next_ns = std::min(next_ns, member.stage == Stage::kOpen ? member.end_ns : member.start_ns);
  }
  return next_ns - clock_.NowNs();
}

}  // namespace profctl::agent
