#include <algorithm>
#include <cstdint>
#include <span>

#include "agent/bridge/bridge.h"
#include "agent/record/event_record.h"
#include "agent/record/progress.h"
#include "agent/record/step_split.h"
#include "agent/record/step_summarizer.h"
#include "agent/record/this_thread.h"
#include "trace/model/collective.h"

namespace profctl::agent {
namespace {

// A span's handle holds only its depth. The serial numbers tell which scope began last at each
// depth, so that a stale handle ends nothing.
struct Serials {
  uint32_t last = 0;
  uint32_t at_depth[trace::kMaxDepth + 1] = {};
};
[[gnu::tls_model("initial-exec")]] constinit thread_local Serials serials;

profctl_internal_scope OnThread(profctl_span span, uint64_t ticket = 0) {
  if (span == 0) return {.ticket = ticket};
  Serials& mine = serials;
  mine.last += 2;  // Odd, and so never 0.
  const uint32_t serial = mine.at_depth[span & ThreadLog::kDepthMask] = mine.last | 1;
  return {.span = span, .serial = serial, .ticket = ticket};
}

bool BeganLast(const profctl_internal_scope& scope) {
  return serials.at_depth[scope.span & ThreadLog::kDepthMask] == scope.serial;
}

profctl_internal_scope Place(profctl_internal_place place, const trace::Name& name,
                             std::span<const profctl_arg> args, uint64_t ticket = 0) {
  if (place == PROFCTL_ON_THREAD) return OnThread(RecordEvent(name, args), ticket);
  return {.span = RecordOnLane(name, args), .ticket = ticket};
}

profctl_milestone AsMilestone(const profctl_internal_scope& scope) {
  return {{scope.span, scope.serial}};
}

void Split(profctl_internal_scope& scope) {
  if (scope.serial == 0) return;
  scope.splits = 1;
  AfterStepBegins(AsMilestone(scope));
}

}  // namespace
}  // namespace profctl::agent

namespace agent = profctl::agent;
namespace trace = profctl::trace;

profctl_internal_scope profctl_internal_span_begin(profctl_internal_place place, uint32_t kind,
                                                   profctl_text name, const profctl_arg* args,
                                                   size_t count) noexcept {
  profctl_internal_scope scope =
      agent::Place(place, {agent::SpanKind(kind), agent::View(name)}, {args, count});
  // A step on a lane has no thread whose off-CPU time could be measured, so its phases are measured
  // instead.
  if (kind == PROFCTL_KIND_PHASE && !agent::IsSplittingStep()) agent::Split(scope);
  return scope;
}

profctl_internal_scope profctl_internal_phase_begin(profctl_text name,
                                                    profctl_text summary_name) noexcept {
  profctl_internal_scope scope =
      profctl_internal_span_begin(PROFCTL_ON_THREAD, PROFCTL_KIND_PHASE, name, nullptr, 0);
  scope.ticket = agent::EnterPhase(agent::View(summary_name));
  return scope;
}

void profctl_internal_count_collection(int64_t ns) noexcept { agent::AddSummaryCollectionNs(ns); }

bool profctl_internal_keeps_summaries() noexcept { return agent::KeepsStepSummaries(); }

void profctl_internal_keep_summaries(bool on) noexcept { agent::KeepStepSummaries(on); }

bool profctl_internal_is_open(const profctl_internal_scope* scope) noexcept {
  return agent::IsOpenIn(*agent::this_thread_log, scope->span) && agent::BeganLast(*scope);
}

profctl_internal_scope profctl_internal_span_resume(profctl_text name, const profctl_arg* args,
                                                    size_t count) noexcept {
  return {.span = agent::RecordOnLane({trace::Kind::kSpan, agent::View(name)}, {args, count},
                                      /*began_earlier=*/true)};
}

profctl_internal_scope profctl_internal_step_begin(profctl_internal_place place,
                                                   int64_t step) noexcept {
  const profctl_arg number = agent::IntArg(trace::kStepArg, step);
  const uint64_t ticket = agent::EnterStep(step);
  profctl_internal_scope scope =
      agent::Place(place, {trace::Kind::kStep, trace::kStepName}, {&number, 1}, ticket);
  agent::Split(scope);
  return scope;
}

profctl_internal_scope profctl_internal_collective_begin(
    profctl_internal_place place, const profctl_internal_collective* collective) noexcept {
  constexpr size_t kMaxExtra = 8;
  const std::string_view name = agent::View(collective->name);
  const agent::EnteredCollective entered = agent::EnterCollective(
      name, collective->group, static_cast<agent::Direction>(collective->direction),
      collective->peer, collective->sequence);
  profctl_arg args[std::size(entered.args) + kMaxExtra];
  profctl_arg* end = std::copy_n(entered.args, entered.count, args);
  end = std::copy_n(collective->args, std::min(collective->count, kMaxExtra), end);
  const uint64_t wait = place == PROFCTL_ON_THREAD
                            ? agent::EnterWait(collective->group,
                                               static_cast<agent::Direction>(collective->direction))
                            : 0;
  return agent::Place(place, {trace::Kind::kCollective, name}, {args, end}, entered.ticket | wait);
}

profctl_internal_scope profctl_internal_collective_wait_begin(
    profctl_text name, const profctl_internal_awaited* awaited, size_t count) noexcept {
  const profctl_internal_awaited first = count > 0 ? *awaited : profctl_internal_awaited();
  const uint64_t ticket =
      agent::EnterWait(first.group, static_cast<agent::Direction>(first.direction));
  constexpr size_t kArgsOfTransfer = 4;
  profctl_arg args[1 + (kArgsOfTransfer * PROFCTL_INTERNAL_MAX_AWAITED)];
  profctl_arg* end = args;
  *end++ = agent::TextArg(trace::kAwaitsArg, agent::ToText(trace::kAwaitsCollective));
  for (const profctl_internal_awaited& each :
       std::span(awaited, std::min<size_t>(count, PROFCTL_INTERNAL_MAX_AWAITED))) {
    *end++ = agent::TextArg(trace::kGroupArg, each.group);
    *end++ = agent::IntArg(trace::kSequenceArg, each.sequence);
    if (each.direction == PROFCTL_TO_ALL) continue;
    *end++ = agent::IntArg(trace::kPeerArg, each.peer);
    *end++ = {agent::ToText(trace::kSendsArg),
              PROFCTL_ARG_BOOL,
              {.uint_value = each.direction == PROFCTL_SEND ? 1U : 0U}};
  }
  return agent::Place(PROFCTL_ON_THREAD, {trace::Kind::kWait, agent::View(name)}, {args, end},
                      ticket);
}

profctl_internal_scope profctl_internal_device_wait_begin(profctl_text name) noexcept {
  const profctl_arg awaits = agent::TextArg(trace::kAwaitsArg, agent::ToText(trace::kAwaitsDevice));
  return agent::Place(PROFCTL_ON_THREAD, {trace::Kind::kWait, agent::View(name)}, {&awaits, 1},
                      agent::EnterDeviceWait());
}

void profctl_internal_end(const profctl_internal_scope* scope) noexcept {
  if (scope->serial == 0) {
    if (scope->span != 0) profctl_async_end(scope->span);
  } else if (agent::BeganLast(*scope)) {
    if (scope->splits != 0) agent::BeforeMilestoneEnds(agent::AsMilestone(*scope));
    profctl_span_end(scope->span);
  } else {
    agent::CountEndOutOfOrder();
  }
  if (scope->ticket != 0) agent::ExitMilestone(scope->ticket);
}

void profctl_internal_count_dropped() noexcept { agent::CountDroppedEvent(); }
