#include "client/steps/answers.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/system_clock.h"
#include "base/version.h"
#include "trace/chunk/chunk_format.h"
#include "trace/clock/clock_model.h"
#include "trace/file/messages.h"
#include "trace/model/jobs.h"
#include "trace/model/step_summary.h"

namespace profctl::client {
namespace {

// No worker's window is longer, whatever it says.
constexpr int64_t kMaxWindowNs = int64_t{300} * 24 * 3600 * 1'000'000'000;

trace::Ping PingOf(const Contact& answer) {
  return {answer.asked_ns, answer.heard_ns, answer.reply.progress().time_ns()};
}

// All but the window and the summaries.
v1::WorkerRecord RecordOf(const Contact& answer, const ThreadRecords& threads) {
  const auto found = threads.find(answer.reply.worker().instance_id());
  v1::WorkerRecord record = found != threads.end() ? found->second : v1::WorkerRecord();
  record.set_address(answer.address.ToString());
  *record.mutable_worker() = answer.reply.worker();
  const Failure failure = answer.failure.value_or(Failure{trace::WorkerStatus::kOk});
  record.set_status(static_cast<v1::WorkerRecord::Status>(failure.status));
  record.set_message(failure.message);
  if (answer.failure) return record;
  *record.mutable_progress() = answer.reply.progress();
  if (!answer.reply.has_summaries()) {
    v1::Unavailable& summaries = *record.add_unavailable();
    summaries.set_name("the summary of its steps");
    summaries.set_reason(
        "PROFCTL_STEP_SUMMARIES is 0 there, or its agent is too old; use `profctl capture`");
  }
  return record;
}

// The window is left on this process's clock.
trace::WorkerInfo TakeAnswer(Contact& answer, const ThreadRecords& threads,
                             trace::StepSummaries& scratch) {
  const trace::Ping ping = PingOf(answer);
  const std::string& steps = answer.reply.summaries().steps();
  scratch.steps.clear();
  if (!answer.failure &&
      (!trace::IsValidTime(ping.worker_ns) || (!steps.empty() && !Decode(steps, scratch)))) {
    answer.failure = {
        trace::WorkerStatus::kIncompatible,
        "its step summaries are garbage; check that it runs a profctl agent of a matching version"};
  }
  trace::WorkerInfo worker = trace::Describe(RecordOf(answer, threads));
  if (answer.failure) return worker;
  if (answer.reply.has_summaries()) {
    worker.step_summaries = std::move(*answer.reply.mutable_summaries()->mutable_steps());
    worker.step_history = std::move(*answer.reply.mutable_summaries()->mutable_history());
  }
  const int64_t start_ns =
      std::clamp(scratch.steps.empty() ? ping.worker_ns : scratch.steps[0].start_ns,
                 ping.worker_ns - kMaxWindowNs, ping.worker_ns);
  const trace::ClockModel clock({&ping, 1});
  worker.recorded = true;
  worker.categories = trace::kStepCategory;
  worker.start_ns = clock.Correct(start_ns);
  worker.end_ns = clock.Correct(ping.worker_ns);
  worker.clock = {clock.OffsetAt(ping.worker_ns), clock.ErrorWithin(start_ns, ping.worker_ns)};
  return worker;
}

}  // namespace

v1::StatusRequest MakeSummaryRequest(uint32_t steps, int64_t until_ns, const Targets& targets) {
  // Requests to many workers are some time on their way, and so differ in their last steps.
  constexpr size_t kFewAddresses = 64;
  constexpr uint32_t kSpareSteps = 16;
  v1::StatusRequest request;
  request.set_summary_steps(steps + (targets.addresses.size() > kFewAddresses ? kSpareSteps : 0));
  request.set_summary_age_ns(MonotonicNs() - until_ns);
  return request;
}

trace::CaptureInfo DescribeAnswers(std::span<Contact> answers, const Targets& targets,
                                   const ThreadRecords& threads) {
  trace::CaptureInfo info{.categories = trace::kStepCategory,
                          .only_summaries = true,
                          .wanted_ranks = WantedRanks(targets)};
  int64_t origin_ns = MonotonicNs();
  const int64_t wall_ahead_ns = WallNs() - origin_ns;
  trace::StepSummaries scratch;
  info.workers.reserve(answers.size());
  for (Contact& answer : answers) {
    const trace::WorkerInfo& worker =
        info.workers.emplace_back(TakeAnswer(answer, threads, scratch));
    if (worker.recorded) origin_ns = std::min(origin_ns, worker.start_ns);
  }
  info.start_wall_ns = origin_ns + wall_ahead_ns;
  for (size_t i = 0; i < answers.size(); ++i) {
    trace::WorkerInfo& worker = info.workers[i];
    if (!worker.recorded) continue;
    worker.whole_from_ns = worker.start_ns -= origin_ns;
    worker.end_ns -= origin_ns;
    worker.clock_zero_ns = worker.end_ns - answers[i].reply.progress().time_ns();
    info.duration_ns = std::max(info.duration_ns, worker.end_ns);
  }
  info.job_notes = trace::TellJobsApart(info.workers);
  return info;
}

absl::Status WriteAnswers(std::span<const Contact> answers, const ThreadRecords& threads,
                          const trace::CaptureInfo& info, trace::CaptureWriter& writer) {
  v1::FileHeader header;
  header.set_writer_version(kVersion);
  header.set_time_ns(MonotonicNs());
  header.set_wall_ns(WallNs());
  header.set_only_summaries(true);
  for (const trace::RankRange& wanted : info.wanted_ranks)
    trace::ToMessage(wanted, *header.add_wanted_ranks());
  writer.WriteHeader(header);
  for (uint32_t i = 0; i < answers.size(); ++i) {
    const trace::WorkerInfo& worker = info.workers[i];
    v1::WorkerRecord record = RecordOf(answers[i], threads);
    if (worker.recorded) {
      record.set_start_ns(worker.start_ns - worker.clock_zero_ns);
      record.set_end_ns(worker.end_ns - worker.clock_zero_ns);
      record.mutable_summaries()->set_steps(worker.step_summaries);
      record.mutable_summaries()->set_history(worker.step_history);
    }
    writer.WriteWorker(i, record);
    const trace::Ping ping = PingOf(answers[i]);
    if (worker.recorded) writer.WritePings(i, {&ping, 1});
  }
  return writer.Finish({});
}

}  // namespace profctl::client
