#include "trace/steps/step_span.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace profctl::trace {
namespace {

bool MatchesPattern(std::string_view pattern, std::string_view text) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == text;
  if (!text.starts_with(pattern.substr(0, star))) return false;
  text.remove_prefix(star);
  while (true) {
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    if (star == std::string_view::npos) return text.ends_with(pattern);
    const size_t at = text.find(pattern.substr(0, star));
    if (at == std::string_view::npos) return false;
    text.remove_prefix(at + star);
  }
}

bool CanBeStep(Kind kind) {
  return kind == Kind::kSpan || kind == Kind::kPhase || kind == Kind::kStep ||
         kind == Kind::kVerboseSpan || kind == Kind::kNvtxRange;
}

std::string_view NameAsSpan(const Name& name, Args args) {
  if (name.kind != Kind::kStep) return name.text;
  return args.Find<std::string_view>(kSpanNameArg).value_or(name.text);
}

// What to add to a worker's numbers so that most of its steps are at the same time as `known`'s.
std::optional<int64_t> ShiftByTime(const StepList& worker, const StepList& known) {
  std::map<int64_t, size_t> votes;
  for (const ListedStep& step : worker.steps) {
    const ListedStep* other = known.At(step.start_ns + ((step.end_ns - step.start_ns) / 2));
    if (other != nullptr && other->end_ns > step.start_ns) ++votes[other->number - step.number];
  }
  return Elect(votes);
}

}  // namespace

absl::StatusOr<StepSpan> StepSpan::Find(std::string_view name, const Selection& selection,
                                        CaptureReader& reader) {
  StepSpan span;
  span.pattern_ = name;
  span.workers_.resize(reader.info().workers.size());
  RETURN_IF_ERROR(span.ChooseTracks(selection, reader));
  if (std::ranges::all_of(span.workers_, [](const Worker& each) { return each.track == 0; })) {
    return absl::NotFoundError(absl::StrCat(
        "--step-span: no span is named '", name,
        "'; the summary without this flag lists the names, and * stands for any text"));
  }
  RETURN_IF_ERROR(span.ListSteps(selection, reader));
  return span;
}

bool StepSpan::Matches(const Name& name, Args args) const {
  return CanBeStep(name.kind) && MatchesPattern(pattern_, NameAsSpan(name, args));
}

std::vector<bool> StepSpan::Candidates(const EventBatch& batch) const {
  std::vector<bool> candidates;
  candidates.reserve(batch.names.size());
  for (const Name& name : batch.names) {
    candidates.push_back(name.kind == Kind::kStep || Matches(name, {}));
  }
  return candidates;
}

absl::Status StepSpan::ChooseTracks(const Selection& selection, CaptureReader& reader) {
  // Kineto repeats a thread's annotations on a lane of the GPU, so a thread comes before any lane.
  using Merit = std::pair<bool, double>;
  std::vector<std::map<uint64_t, Merit>> merits(workers_.size());
  RETURN_IF_ERROR(reader.Read(selection, [&](const EventBatch& batch) {
    const std::vector<bool> candidates = Candidates(batch);
    for (const Event& event : batch.events) {
      if (!candidates[event.name] || event.duration_ns() == 0) continue;
      if (!Matches(batch.names[event.name], event.args)) continue;
      const Track& track = batch.tracks[event.track];
      auto& [is_thread, total_ns] = merits[batch.worker][track.id];
      is_thread = track.tid != 0;
      total_ns += static_cast<double>(event.duration_ns());
    }
    return absl::OkStatus();
  }));
  for (size_t i = 0; i < workers_.size(); ++i) {
    const auto best =
        std::ranges::max_element(merits[i], {}, [](const auto& each) { return each.second; });
    if (best != merits[i].end()) workers_[i].track = best->first;
  }
  return absl::OkStatus();
}

absl::Status StepSpan::ListSteps(const Selection& selection, CaptureReader& reader) {
  size_t count = 0;
  RETURN_IF_ERROR(reader.Read(selection, [&](const EventBatch& batch) {
    Worker& worker = workers_[batch.worker];
    std::vector<ListedStep>& steps = worker.list.steps;
    const std::vector<bool> candidates = Candidates(batch);
    for (const Event& event : batch.events) {
      const Name& name = batch.names[event.name];
      if (name.kind == Kind::kCollective) worker.list.AddCollective(event);
      if (!candidates[event.name] || batch.tracks[event.track].id != worker.track ||
          event.duration_ns() == 0 || !Matches(name, event.args)) {
        continue;
      }
      // A span comes after those inside it, which are then no steps.
      for (; !steps.empty() && steps.back().start_ns >= event.start_ns; --count) steps.pop_back();
      steps.push_back(
          {std::ssize(steps), event.start_ns, event.end_ns, event.depth, event.cut_start});
      ++count;
    }
    if (count <= kMaxListedSteps) return absl::OkStatus();
    return absl::OutOfRangeError(absl::StrCat("--step-span: more than ", kMaxListedSteps,
                                              " spans are named '", pattern_,
                                              "'; name the span that holds a whole iteration"));
  }));
  return absl::OkStatus();
}

void StepSpan::Shift(size_t worker, int64_t by) {
  for (ListedStep& step : workers_[worker].list.steps) step.number += by;
}

const ListedStep* StepSpan::StepOf(size_t worker, uint64_t track, const Name& name, Args args,
                                   size_t depth, int64_t start_ns) const {
  if (track != workers_[worker].track || !Matches(name, args)) return nullptr;
  const std::vector<ListedStep>& steps = workers_[worker].list.steps;
  // A selection may have cut the span's start, and so may the worker's window the step's.
  const auto step = std::ranges::upper_bound(steps, start_ns, {}, &ListedStep::end_ns);
  const bool found = step != steps.end() && step->depth == depth &&
                     (step->start_ns <= start_ns || step->cut_start);
  return found ? &*step : nullptr;
}

std::optional<Name> StepSpan::Restate(const ListedStep* step, const Name& name, Args args,
                                      std::string& new_args) {
  if (step == nullptr && name.kind != Kind::kStep) return std::nullopt;
  const std::string_view text = NameAsSpan(name, args);
  if (step != nullptr) {
    AppendArg(new_args, {kStepArg, step->number});
    AppendArg(new_args, {kSpanNameArg, text});
  }
  for (const Arg& arg : args) {
    if (arg.key != kStepArg && arg.key != kSpanNameArg) AppendArg(new_args, arg);
  }
  return step != nullptr ? Name{Kind::kStep, kStepName} : Name{Kind::kSpan, text};
}

void StepSpan::Edit(EventBatch& batch) {
  edited_args_.clear();
  const Worker& worker = workers_[batch.worker];
  const std::vector<bool> candidates = Candidates(batch);
  const auto step_name = static_cast<uint32_t>(batch.names.size());
  batch.names.push_back({Kind::kStep, kStepName});
  std::map<std::string_view, uint32_t> span_names;
  for (Event& event : batch.events) {
    const uint64_t track = batch.tracks[event.track].id;
    if (event.parent != kNoName && candidates[event.parent] && track == worker.track) {
      const ListedStep* around = worker.list.At(event.start_ns);
      if (around != nullptr && around->depth + 1 == event.depth && event.end_ns <= around->end_ns) {
        event.parent = step_name;
      }
    }
    if (!candidates[event.name]) continue;
    const Name name = batch.names[event.name];
    const ListedStep* step =
        StepOf(batch.worker, track, name, event.args, event.depth, event.start_ns);
    std::string args;
    const std::optional<Name> restated = Restate(step, name, event.args, args);
    if (!restated) continue;
    event.args = Args(edited_args_.emplace_back(std::move(args)));
    if (step != nullptr) {
      event.name = step_name;
      continue;
    }
    const auto [entry, added] = span_names.try_emplace(restated->text, batch.names.size());
    if (added) batch.names.push_back(*restated);
    event.name = entry->second;
  }
  // The names of marked steps now serve only as parents.
  for (uint32_t i = 0; i < step_name; ++i) {
    if (batch.names[i].kind == Kind::kStep) batch.names[i].kind = Kind::kSpan;
  }
}

absl::Status TakeSpanForSteps(std::string_view name, CaptureReader& reader) {
  ASSIGN_OR_RETURN(StepSpan found, StepSpan::Find(name, {}, reader));
  const auto span = std::make_shared<StepSpan>(std::move(found));
  const size_t workers = reader.info().workers.size();
  StepsOfCollectives known;
  const StepList* first = nullptr;
  int64_t least = 0;
  for (size_t i = 0; i < workers; ++i) {
    const StepList& own = span->steps(i);
    if (own.steps.empty()) continue;
    if (first == nullptr) first = &own;
    const std::optional<int64_t> by_sequence = known.ShiftOf(own);
    span->Shift(i, by_sequence ? *by_sequence : ShiftByTime(own, *first).value_or(0));
    known.Add(own, 0);
    least = std::min(least, own.steps.front().number);
  }
  for (size_t i = 0; i < workers; ++i) span->Shift(i, -least);
  reader.EditBatches([span](EventBatch& batch) { span->Edit(batch); });
  return absl::OkStatus();
}

}  // namespace profctl::trace
