#include "convert/import/numbering.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "convert/export/encoding/chrome_writer.h"
#include "convert/import/common/collective_times.h"
#include "convert/import/repeating_span.h"

namespace profctl::trace {
namespace {

// By MatchedBy.
constexpr std::string_view kEvidence[] = {
    "the other ranks' steps", "its collectives' sequence numbers",
    "the wall clocks and its collectives", "the timing pattern of its collectives"};

void AppendWithNumber(Args args, std::string_view key, int64_t number, std::string& out) {
  for (const Arg& arg : args) AppendArg(out, arg.key == key ? Arg{key, number} : arg);
}

}  // namespace

absl::Status Numbering::ChooseSpan(const std::optional<std::string>& step_span,
                                   const ImportSink& sink, const Selection& selection) {
  std::optional<std::string> name = step_span;
  const bool is_foreign = std::ranges::none_of(selection.workers, [&](size_t worker) {
    return sink.files()[sink.workers()[worker].file].is_own;
  });
  if (!name && is_foreign) {
    ASSIGN_OR_RETURN(name, FindRepeatingSpan(selection, *reader_));
  }
  if (!name) return absl::OkStatus();
  absl::StatusOr<StepSpan> span = StepSpan::Find(*name, selection, *reader_);
  // A guess that repeats too often to be listed is no step.
  if (!step_span && absl::IsOutOfRange(span.status())) return absl::OkStatus();
  RETURN_IF_ERROR(span.status());
  span_ = *std::move(span);
  note_ = step_span ? absl::StrCat("--step-span took each `", *name, "` for a step")
                    : absl::StrCat("no step is marked, so each `", *name,
                                   "`, which repeats and fills most of the time, was taken for a "
                                   "step; --step-span NAME takes another span");
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::vector<CollectiveTime>>> Numbering::Settle(
    const std::optional<std::string>& step_span, bool match, const ImportSink& sink,
    const std::vector<uint32_t>& kept, CaptureReader reader) {
  reader_ = std::move(reader);
  const size_t workers = sink.workers().size();
  const Selection selection{.workers = {kept.begin(), kept.end()}};
  iterations_.resize(workers);
  shifts_.resize(workers);
  std::vector<std::vector<CollectiveTime>> timings(workers);
  RETURN_IF_ERROR(ChooseSpan(step_span, sink, selection));
  changed_.assign(workers, span_.has_value());
  if (!span_ && !match) return timings;

  if (span_) reader_->EditBatches([this](EventBatch& batch) { span_->Edit(batch); });
  absl::Status read = reader_->Read(selection, [&](const EventBatch& batch) {
    iterations_[batch.worker].Add(batch);
    return absl::OkStatus();
  });
  for (Iterations& each : iterations_) each.Finish();
  CollectiveTimes seen(reader_->info(), iterations_);
  if (read.ok() && match) {
    read = reader_->Read(selection, [&](const EventBatch& batch) {
      seen.Add(batch);
      return absl::OkStatus();
    });
  }
  reader_->EditBatches(nullptr);
  RETURN_IF_ERROR(read);
  if (!match) return timings;
  seen.Finish();
  for (const uint32_t worker : kept) timings[worker] = seen.Take(worker);
  Match(sink, kept, timings);
  for (const uint32_t worker : kept) {
    if (!Changes(worker) || iterations_[worker].steps().steps.empty()) continue;
    for (CollectiveTime& time : timings[worker]) {
      if (time.place) time.collective.second = time.place->Sequence(shifts_[worker].steps);
    }
  }
  return timings;
}

void Numbering::Match(const ImportSink& sink, const std::vector<uint32_t>& kept,
                      const std::vector<std::vector<CollectiveTime>>& timings) {
  std::vector<uint32_t> counting;
  std::vector<CountedSteps> counted;
  for (const uint32_t worker : kept) {
    const bool counts = span_ || sink.files()[sink.workers()[worker].file].counts_own_steps;
    if (!counts || iterations_[worker].steps().steps.empty()) continue;
    counting.push_back(worker);
    counted.push_back({&iterations_[worker], timings[worker]});
  }
  const std::vector<StepShift> shifts = MatchSteps(counted);
  if (std::ranges::all_of(shifts, [](StepShift shift) { return shift.steps == 0; })) return;
  for (size_t i = 0; i < counting.size(); ++i) {
    shifts_[counting[i]] = shifts[i];
    changed_[counting[i]] = true;
    if (span_) span_->Shift(counting[i], shifts[i].steps);
  }
}

std::string Numbering::NoteOn(uint32_t worker) const {
  const auto [steps, by] = shifts_[worker];
  if (steps == 0) return "";
  return absl::StrCat("by ", kEvidence[static_cast<size_t>(by)], ", it began to count steps ",
                      steps, steps == 1 ? " iteration" : " iterations",
                      " after the first rank did, so ", steps, " was added to its step numbers");
}

absl::StatusOr<std::string> Numbering::Rewrite(uint32_t worker, std::string_view chunk) {
  const int64_t shift = shifts_[worker].steps;
  std::string name;
  return editor_.Edit(
      chunk, [&](const ChunkEditor::Span& span, std::string& args) -> std::optional<Name> {
        if (span.name.kind == Kind::kCollective) {
          const std::optional<PlaceInStep> place =
              iterations_[worker].PlaceOf(span.name, span.args);
          if (!place || iterations_[worker].steps().steps.empty()) return std::nullopt;
          AppendWithNumber(span.args, kSequenceArg, place->Sequence(shift), args);
          return span.name;
        }
        if (span_) {
          const ListedStep* step =
              span_->StepOf(worker, span.track, span.name, span.args, span.depth,
                            reader_->OnTimeline(worker, span.start_ns));
          return StepSpan::Restate(step, span.name, span.args, args);
        }
        // Kineto repeats each step on the GPU's lane.
        if (const std::optional<int64_t> copy = ProfilerStepNumber(span.name.text)) {
          name = absl::StrCat(kProfilerStepPrefix, (*copy % kMaxStepNumber) + shift);
          args = span.args.bytes();
          return Name{span.name.kind, name};
        }
        if (span.name.kind != Kind::kStep) return std::nullopt;
        const int64_t number = span.args.Find<int64_t>(kStepArg).value_or(0) % kMaxStepNumber;
        AppendWithNumber(span.args, kStepArg, number + shift, args);
        return span.name;
      });
}

}  // namespace profctl::trace
