#include "trace/file/messages.h"

#include <algorithm>

#include "profctl/v1/capture_file.pb.h"
#include "trace/chunk/chunk_format.h"
#include "trace/model/event.h"

namespace profctl::trace {
namespace {

// The limit on the texts that are repeated wherever a worker is named. A real agent's are far
// shorter.
std::string ToLabel(const std::string& text) { return text.substr(0, 1024); }

// Twice what an agent takes, since a capture lists the groups at its start and at its end.
constexpr uint32_t kMaxGroupMembers = 2 << 16;

int64_t ToDuration(int64_t ns) { return std::clamp<int64_t>(ns, 0, kMaxTimeNs); }

Milestone ToMilestone(const v1::Milestone& milestone, int64_t now_ns) {
  const auto since = [now_ns](int64_t ns) {
    return IsValidTime(now_ns) && IsValidTime(ns) ? now_ns - ns : 0;
  };
  return {.number = milestone.number(),
          .name = milestone.name(),
          .group = milestone.group(),
          .peer = milestone.has_peer() ? milestone.peer() : -1,
          .age_ns = since(milestone.entered_ns()),
          .inside = !milestone.has_exited_ns(),
          .exit_age_ns = milestone.has_exited_ns() ? since(milestone.exited_ns()) : 0,
          .longest_interval_ns = ToDuration(milestone.longest_interval_ns())};
}

ThreadState ToThreadState(const v1::Thread& message) {
  ThreadState thread{.tid = message.tid(),
                     .name = message.name(),
                     .state = v1::Thread::State_IsValid(message.state())
                                  ? static_cast<RunState>(message.state())
                                  : RunState::kUnknown,
                     .system_call = message.system_call(),
                     .native_stack = message.native_stack(),
                     .python_stack = message.python_stack(),
                     .holds_gil = message.holds_gil(),
                     .leads = message.leads()};
  for (const v1::OpenSpan& span : message.open_spans()) {
    thread.open_spans.push_back(
        {.name = span.name(),
         .kind = span.kind() < kKindCount ? static_cast<Kind>(span.kind()) : Kind::kSpan,
         .age_ns = ToDuration(span.age_ns()),
         .number = span.number(),
         .group = span.group(),
         .peer = span.has_peer() ? span.peer() : -1});
  }
  return thread;
}

}  // namespace

uint32_t CategoriesOf(const v1::TraceOpts& opts, const v1::ProfilerConfig& config,
                      bool all_available) {
  const bool defaults = !opts.use_step_profiler() && !opts.use_kernel_profiler() &&
                        !opts.use_extended_profiler() && !opts.use_gpu_profiler() &&
                        !opts.use_sample_profiler();
  const auto when = [](bool asked, uint32_t category) { return asked ? category : 0; };
  const auto with = [&](bool asked, uint32_t category) {
    return when(asked || all_available, category);
  };
  return kInstantCategory |
         when(defaults || opts.use_step_profiler(), kStepCategory | kWallSampleCategory) |
         when(defaults || opts.use_kernel_profiler(), kKernelCategory | kOperatorCategory) |
         with(opts.use_extended_profiler(), kExtendedCategory) |
         with(opts.use_sample_profiler(), kSampleCategory) |
         with(opts.use_gpu_profiler(), kGpuCategory) |
         with(config.profile_memory(), kMemoryCategory) |
         with(config.report_input_shapes(), kShapesCategory) |
         with(config.with_stack(), kStackCategory) | with(config.with_flops(), kFlopsCategory) |
         with(config.with_modules(), kModulesCategory);
}

Ping ToPing(const v1::Ping& message) {
  return {message.sent_ns(), message.received_ns(), message.worker_ns()};
}

void ToMessage(const Ping& ping, v1::Ping& message) {
  message.set_sent_ns(ping.sent_ns);
  message.set_received_ns(ping.received_ns);
  message.set_worker_ns(ping.worker_ns);
}

void ToMessage(const RankRange& ranks, v1::RankRange& message) {
  message.set_first(ranks.first);
  message.set_last(ranks.last);
}

void ToMessage(const RankList& ranks, v1::Group& group) {
  constexpr size_t kMaxListed = 64;
  constexpr size_t kLeastInRange = 4;
  if (ranks.size() <= kMaxListed || ranks.size() < kLeastInRange * ranks.ranges().size()) {
    for (const int32_t rank : ranks.Expand()) group.add_ranks(rank);
    return;
  }
  for (const RankList::Range& range : ranks.ranges()) {
    v1::EvenRanks& added = *group.add_ranges();
    added.set_first(range.first);
    added.set_stride(range.stride);
    added.set_count(range.count);
  }
}

void Describe(const v1::Worker& worker, const v1::Progress& progress, WorkerInfo& info) {
  info.host = ToLabel(worker.host());
  info.pid = worker.pid();
  info.origin = {worker.origin().master_port(), ToLabel(worker.origin().run()),
                 worker.origin().parent_pid()};
  info.job = ToLabel(worker.job());
  info.role = ToLabel(worker.role());
  info.rank = worker.has_rank() ? worker.rank() : -1;
  info.world_size = worker.has_world_size() ? worker.world_size() : -1;
  // A range takes a few bytes, and stands for as many members as it likes.
  uint32_t room = kMaxGroupMembers;
  for (const v1::Group& group : worker.groups()) {
    RankList& ranks = info.groups[group.name()] = {};
    for (const int32_t rank : group.ranks()) ranks.Add(rank);
    for (const v1::EvenRanks& range : group.ranges()) {
      const uint32_t count = std::min(range.count(), room);
      ranks.Add({range.first(), range.stride(), count});
      room -= count;
    }
  }
  if (progress.has_step()) info.step = ToMilestone(progress.step(), progress.time_ns());
  info.collectives.clear();
  for (const v1::Milestone& collective : progress.collectives()) {
    info.collectives.push_back(ToMilestone(collective, progress.time_ns()));
  }
  info.steps_entered = progress.steps_entered();
  info.recent_step_ns.clear();
  for (const int64_t ns : progress.recent_step_ns()) info.recent_step_ns.push_back(ToDuration(ns));
}

WorkerInfo Describe(const v1::WorkerRecord& record) {
  WorkerInfo info{.address = ToLabel(record.address())};
  if (record.status() != v1::WorkerRecord::STATUS_UNSPECIFIED &&
      v1::WorkerRecord::Status_IsValid(record.status())) {
    info.status = static_cast<WorkerStatus>(record.status());
    info.message = record.message();
  } else {
    info.status = WorkerStatus::kLost;
    info.message = "the file ends before this worker's data does";
  }
  Describe(record.worker(), record.progress(), info);
  for (const v1::Thread& thread : record.threads()) info.threads.push_back(ToThreadState(thread));
  info.step_summaries = record.summaries().steps();
  info.step_history = record.summaries().history();
  info.flight_recorder = record.flight().has_opts();
  info.exited = record.until_exit() && info.status == WorkerStatus::kOk;
  info.signal = record.flight().signal();
  info.dropped = {record.dropped().buffers_full(), record.dropped().too_deep(),
                  record.dropped().slow_reader(), record.dropped().gpu(),
                  record.dropped().out_of_order()};
  for (const v1::Unavailable& source : record.unavailable()) {
    info.unavailable.push_back({source.name(), source.reason()});
  }
  for (const v1::Source& source : record.sources()) {
    // A source may say more at the end than it did at the start.
    std::erase_if(info.sources, [&](const SourceInfo& said) { return said.name == source.name(); });
    info.sources.push_back(
        {source.name(), source.method(), source.note(), ToLabel(source.device())});
  }
  return info;
}

}  // namespace profctl::trace
