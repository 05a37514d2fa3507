#include "client/steps/diagnose.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "analysis/steps/history.h"
#include "base/status_macros.h"
#include "base/system_clock.h"
#include "client/discovery/discovery.h"
#include "client/steps/second_look.h"
#include "trace/model/step_summary.h"

namespace profctl::client {
namespace {

// A worker reads its GPUs only once it has been asked, and takes up to this long the first time.
constexpr int64_t kGpuReadingNs = 500'000'000;

bool AwaitsGpu(const trace::WorkerInfo& worker) {
  trace::StepSummaries summaries;
  return Decode(worker.step_summaries, summaries) &&
         summaries.gpu.use == trace::GpuState::Use::kPending;
}

class Diagnoser {
 public:
  Diagnoser(const DiagnoseOptions& options, const std::atomic<int>& interrupts)
      : options_(options), interrupts_(interrupts) {}

  Diagnosis Run() && {
    Diagnosis diagnosis{Steps(), std::move(summary_)};
    for (const Contact& answer : answers_) diagnosis.addresses.push_back(answer.address);
    return diagnosis;
  }

 private:
  absl::Status Steps() {
    std::optional<trace::CaptureWriter> writer;
    if (options_.path) {
      ASSIGN_OR_RETURN(trace::CaptureWriter created, trace::CaptureWriter::Create(*options_.path));
      writer.emplace(std::move(created));
    }
    const int64_t again_ns = MonotonicNs() + kGpuReadingNs;
    absl::Status status = Judge();
    if (status.ok() && summary_.verdict.status == analysis::Verdict::Status::kUndecided &&
        std::ranges::any_of(summary_.info.workers, AwaitsGpu)) {
      while (MonotonicNs() < again_ns) loop_.RunUntil(again_ns);
      status = Judge();
    }
    if (status.ok() && summary_.verdict.status == analysis::Verdict::Status::kHung) {
      threads_ = FetchThreads(summary_.verdict, answers_, options_.targets);
      status = Judge(trace::kMaxStepSummaries);
    }
    if (status.ok()) FetchHistories();
    if (!writer) return status;
    if (status.ok()) return WriteAnswers(answers_, threads_, summary_.info, *writer);
    writer->Discard();
    return status;
  }

  absl::Status Judge(uint32_t step_times = 0) {
    summary_ = {};
    const auto make_request = [&, until_ns = MonotonicNs()] {
      v1::StatusRequest request = MakeSummaryRequest(options_.steps, until_ns, options_.targets);
      request.set_recent_steps(step_times);
      return request;
    };
    ASSIGN_OR_RETURN(answers_, Discover(loop_, options_.targets, interrupts_, JobCount::kOne,
                                        {make_request, /*is_last=*/true}));
    summary_.info = DescribeAnswers(answers_, options_.targets, threads_);
    if (std::ranges::none_of(summary_.info.workers, &trace::WorkerInfo::recorded)) {
      return absl::UnavailableError("no worker answered");
    }
    summary_ = analysis::SummarizeSteps(std::move(summary_.info), options_.summary);
    return absl::OkStatus();
  }

  // A history is large, and the verdict needs few. Without one, a finding has no date.
  void FetchHistories() {
    const std::vector<size_t> chosen = analysis::ChooseForHistory(summary_.verdict);
    Targets targets{.connect = options_.targets.connect, .timeout_ns = options_.targets.timeout_ns};
    for (const size_t worker : chosen) targets.addresses.push_back(answers_[worker].address);
    const auto make_request = [] {
      v1::StatusRequest request;
      request.set_step_history(true);
      return request;
    };
    const absl::StatusOr<std::vector<Contact>> histories =
        Discover(loop_, targets, interrupts_, JobCount::kAny, {make_request});
    if (!histories.ok()) return;
    for (const Contact& history : *histories) {
      for (const size_t worker : chosen) {
        if (answers_[worker].reply.worker().instance_id() != history.reply.worker().instance_id())
          continue;
        summary_.info.workers[worker].step_history = history.reply.summaries().history();
      }
    }
    analysis::AddHistory(summary_.info, summary_.verdict);
  }

  const DiagnoseOptions& options_;
  const std::atomic<int>& interrupts_;
  EventLoop loop_;
  std::vector<Contact> answers_;
  ThreadRecords threads_;
  analysis::Summary summary_;
};

}  // namespace

Diagnosis Diagnose(const DiagnoseOptions& options, const std::atomic<int>& interrupts) {
  return Diagnoser(options, interrupts).Run();
}

}  // namespace profctl::client
