#include "client/watch/judge.h"

#include <algorithm>
#include <utility>

#include "analysis/steps/history.h"
#include "analysis/steps/routines.h"
#include "base/system_clock.h"
#include "client/steps/answers.h"
#include "client/steps/second_look.h"
#include "trace/model/step_summary.h"

namespace profctl::client::watch {
namespace {

uint64_t InstanceOf(const Contact& contact) { return contact.reply.worker().instance_id(); }

}  // namespace

Judgement Judge::Run(Poller& poller, const Targets& targets) {
  std::vector<Contact> answers;
  const auto summary = std::make_shared<analysis::Summary>();
  const auto judge = [&](bool seems_hung, const ThreadRecords& threads) {
    const int64_t until_ns = MonotonicNs();
    answers = poller.AskOnce([&](const Contact& contact) {
      v1::StatusRequest request = MakeSummaryRequest(kDefaultSummarySteps, until_ns, targets);
      request.set_step_history(std::ranges::count(dated_, InstanceOf(contact)) > 0);
      if (request.step_history() || seems_hung) request.set_recent_steps(kMaxRecentSteps);
      return request;
    });
    *summary = analysis::JudgeSteps(DescribeAnswers(answers, targets, threads));
  };
  judge(/*seems_hung=*/false, {});
  const bool seems_hung = summary->verdict.status == analysis::Verdict::Status::kHung;
  if (seems_hung) judge(seems_hung, FetchThreads(summary->verdict, answers, targets));
  analysis::AddHistory(summary->info, summary->verdict);
  Judgement judgement{summary, seems_hung};
  for (size_t i = 0; i < answers.size() && !dated_.empty(); ++i) {
    if (InstanceOf(answers[i]) != dated_[0] || answers[i].failure) continue;
    judgement.pacesetter = &summary->info.workers[i];
    judgement.pacesetter_id = dated_[0];
  }
  dated_.resize(judgement.pacesetter != nullptr ? 1 : 0);
  for (const size_t worker : analysis::ChooseForHistory(summary->verdict)) {
    dated_.push_back(InstanceOf(answers[worker]));
  }
  return judgement;
}

bool IsRoutine(const Alarm& alarm, Poller& poller, const Targets& targets) {
  // The other workers only have to show a phase, and all of their steps would take much memory.
  constexpr size_t kMostSummaries = 1 << 20;
  const auto others = static_cast<uint32_t>(std::clamp<size_t>(
      kMostSummaries / (poller.readings().size() + 1), kUsualSteps, trace::kMaxStepSummaries));
  std::vector<Contact> answers = poller.AskOnce([&](const Contact& contact) {
    v1::StatusRequest request;
    request.set_step_history(InstanceOf(contact) == alarm.instance_id);
    request.set_summary_steps(request.step_history() ? trace::kMaxStepSummaries : others);
    return request;
  });
  const auto named = std::ranges::find(answers, alarm.instance_id, InstanceOf);
  if (named == answers.end()) return false;
  const trace::CaptureInfo info = DescribeAnswers(answers, targets);
  const size_t worker = named - answers.begin();
  const int64_t since_ns = info.workers[worker].end_ns - (named->heard_ns - alarm.since_ns);
  // A stall in a checkpoint may well be a hang, so its name does not excuse it.
  return analysis::AreRoutine(
      info, {worker, since_ns + (alarm.limit_ns / 2), alarm.limit_ns, alarm.usual_ns},
      /*trusts_names=*/alarm.kind == Alarm::Kind::kSlowStep);
}

}  // namespace profctl::client::watch
