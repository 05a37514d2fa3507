#include "agent/worker/snapshot.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agent/consumers/framework.h"
#include "agent/record/progress.h"
#include "agent/worker/description.h"
#include "base/text.h"
#include "trace/chunk/chunk_decoder.h"

namespace profctl::agent {
namespace {

constexpr size_t kRecentSteps = 64;
constexpr size_t kMessageBytes = 256 << 10;
constexpr size_t kMaxThreadTextBytes = 512;

trace::OpenSpan ToOpenSpan(const trace::Name& name, const trace::Event& event, int64_t now_ns) {
  trace::OpenSpan span{.name = std::string(name.text.substr(0, kMaxThreadTextBytes)),
                       .kind = name.kind,
                       .age_ns = std::max<int64_t>(now_ns - event.start_ns, 0)};
  if (name.kind == trace::Kind::kStep) {
    span.number = event.args.Find<int64_t>(trace::kStepArg).value_or(0);
  } else if (name.kind == trace::Kind::kCollective || name.kind == trace::Kind::kWait) {
    span.number = event.args.Find<int64_t>(trace::kSequenceArg).value_or(-1);
    span.group = event.args.Find<std::string_view>(trace::kGroupArg).value_or("");
    span.peer = static_cast<int32_t>(event.args.Find<int64_t>(trace::kPeerArg).value_or(-1));
  }
  return span;
}

// Gives each thread its open spans. A lane, or a thread that has exited since, is appended to
// `threads`.
void AddOpenSpans(const History& history, int64_t now_ns,
                  std::vector<trace::ThreadState>& threads) {
  const std::ptrdiff_t listed = std::ssize(threads);
  trace::ChunkDecoder decoder;
  trace::DecodedChunk decoded;
  for (size_t i = history.pieces.size() - history.closing; i < history.pieces.size(); ++i) {
    decoder.Decode(history.pieces[i].chunk->bytes, decoded).IgnoreError();
  }
  const trace::EventBatch& batch = decoded.batch;
  while (decoder.Finish(decoded)) {
    const trace::Track& track = batch.tracks.front();
    const auto end = threads.begin() + listed;
    const auto found =
        std::ranges::lower_bound(threads.begin(), end, track.tid, {}, &trace::ThreadState::tid);
    trace::ThreadState& thread = found != end && found->tid == track.tid
                                     ? *found
                                     : threads.emplace_back(track.tid, std::string(track.name));
    for (const trace::Event& event : std::views::reverse(batch.events)) {
      thread.open_spans.push_back(ToOpenSpan(batch.names[event.name], event, now_ns));
    }
  }
}

std::vector<v1::Threads> ToMessages(const std::vector<trace::ThreadState>& threads) {
  std::vector<v1::Threads> messages;
  size_t bytes = kMessageBytes;
  for (const trace::ThreadState& thread : threads) {
    if (bytes >= kMessageBytes) {
      messages.emplace_back();
      bytes = 0;
    }
    v1::Thread& added = *messages.back().add_threads();
    DescribeThread(thread, added);
    bytes += added.ByteSizeLong();
  }
  return messages;
}

}  // namespace

Snapshot TakeSnapshot(const Clock& clock, const FlightRecorder* flight, int64_t last_ns,
                      const InterruptedThread& interrupted) {
  Snapshot snapshot;
  History& history = snapshot.history;
  v1::CaptureStarted& started = snapshot.started;
  std::vector<SourceReport> reports;
  if (flight != nullptr) {
    history = flight->ReadHistory(last_ns);
    started.mutable_flight()->mutable_opts()->set_use_step_profiler(true);
    started.mutable_flight()->mutable_opts()->set_use_kernel_profiler(true);
    if (history.stale) {
      v1::Unavailable& latest = *started.add_unavailable();
      latest.set_name("the end of the window");
      latest.set_reason(absl::StrCat("the agent's drain is stuck or starved, so the last ",
                                     FormatDuration(clock.NowNs() - history.end_ns),
                                     " and the open spans are missing"));
    }
    reports = flight->sources();
  } else {
    history.start_ns = history.whole_from_ns = history.end_ns = clock.NowNs();
    ReportFramework(/*categories=*/0, reports);
  }
  for (const SourceReport& report : reports) DescribeSource(report.info, *started.add_sources());
  DescribeProgress(clock, *started.mutable_progress(), kRecentSteps);
  DescribeWorker(*started.mutable_worker());
  started.set_start_ns(history.start_ns);
  started.mutable_flight()->set_whole_from_ns(history.whole_from_ns);
  snapshot.ended.set_end_ns(history.end_ns);
  snapshot.ended.set_reason(v1::CaptureEnded::REASON_DEADLINE);

  ThreadStates states = ReadThreadStates(interrupted);
  DescribeSource(states.source, *started.add_sources());
  const uint32_t leading_tid = LeadingThread();
  for (trace::ThreadState& thread : states.threads) thread.leads = thread.tid == leading_tid;
  AddOpenSpans(history, started.progress().time_ns(), states.threads);
  snapshot.threads = ToMessages(states.threads);
  return snapshot;
}

}  // namespace profctl::agent
