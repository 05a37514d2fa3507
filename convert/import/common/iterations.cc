#include "convert/import/common/iterations.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "convert/export/encoding/chrome_writer.h"
#include "trace/model/collective.h"

namespace profctl::trace {

std::optional<int64_t> ProfilerStepNumber(std::string_view name) {
  int64_t number = 0;
  const bool is_step =
      absl::ConsumePrefix(&name, kProfilerStepPrefix) && absl::SimpleAtoi(name, &number);
  return is_step ? std::optional(number) : std::nullopt;
}

int64_t PlaceInStep::Sequence(int64_t shift) const {
  // What comes before the first step can match only on workers that began at the same iteration.
  return ((step ? *step + shift : -1 - shift) % kMaxStepNumber * kNumbersPerStep) + order;
}

std::optional<Iterations::Series> Iterations::CountedSeriesOf(const Name& name, Args args) {
  if (!args.Find<bool>(kByOrderArg) || !args.Find<int64_t>(kSequenceArg)) return std::nullopt;
  const std::optional<int64_t> peer = args.Find<int64_t>(kPeerArg);
  return Series(args.Find<std::string_view>(kGroupArg).value_or(""), peer.value_or(-1),
                peer && CollectiveType::Of(name.text).operation == Operation::kSend);
}

void Iterations::Add(const EventBatch& batch) {
  for (const Event& event : batch.events) {
    const Name& name = batch.names[event.name];
    if (name.kind == Kind::kStep && list_.steps.size() < kMaxListedSteps) {
      list_.steps.push_back({event.args.Find<int64_t>(kStepArg).value_or(0) % kMaxStepNumber,
                             event.start_ns, event.end_ns});
    }
    if (name.kind != Kind::kCollective) continue;
    if (!event.args.Find<int64_t>(kPeerArg)) keeps_in_step_ = true;
    if (const std::optional<Series> series = CountedSeriesOf(name, event.args)) {
      counted_[*series].push_back(
          {event.args.Find<int64_t>(kSequenceArg).value_or(0), CallTimeNs(event)});
    } else if (event.args.Find<std::string_view>(kGroupArg) != kUnknownGroup) {
      list_.AddCollective(event);
    }
  }
}

void Iterations::Finish() {
  std::ranges::sort(list_.steps, {}, &ListedStep::start_ns);
  for (auto& [series, collectives] : counted_) {
    std::ranges::sort(collectives, {}, &Counted::sequence);
    const Counted* before = nullptr;
    for (Counted& each : collectives) {
      if (const ListedStep* step = list_.At(each.call_ns)) each.place.step = step->number;
      if (before != nullptr && before->place.step == each.place.step) {
        each.place.order = before->place.order + 1;
      }
      before = &each;
    }
  }
}

std::optional<PlaceInStep> Iterations::PlaceOf(const Name& name, Args args) const {
  const std::optional<Series> series = CountedSeriesOf(name, args);
  const auto found = series ? counted_.find(*series) : counted_.end();
  if (found == counted_.end()) return std::nullopt;
  const int64_t sequence = args.Find<int64_t>(kSequenceArg).value_or(0);
  const auto own = std::ranges::lower_bound(found->second, sequence, {}, &Counted::sequence);
  if (own == found->second.end() || own->sequence != sequence) return std::nullopt;
  return own->place;
}

}  // namespace profctl::trace
