// Takes the spans of one name for a job's steps, in place of any that it marked.
//
//   RETURN_IF_ERROR(TakeSpanForSteps("execute_model", reader));
//   reader.Read(...);  // Those spans are now Kind::kStep, and marked steps are plain spans.
//
// In a name, `*` stands for any text. On each worker only the outermost such spans of one thread
// count: the thread on which they take the most time. Not thread-safe.

#ifndef PROFCTL_TRACE_STEPS_STEP_SPAN_H_
#define PROFCTL_TRACE_STEPS_STEP_SPAN_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "trace/file/capture_reader.h"
#include "trace/steps/step_list.h"

namespace profctl::trace {

// Of a step that was a span: the name that it had, as text.
inline constexpr std::string_view kSpanNameArg = "span";

class StepSpan {
 public:
  // Takes two passes, and numbers each worker's steps from 0. Fails if no span has the name.
  static absl::StatusOr<StepSpan> Find(std::string_view name, const Selection& selection,
                                       CaptureReader& reader);

  const StepList& steps(size_t worker) const { return workers_[worker].list; }
  void Shift(size_t worker, int64_t by);

  // The step that a span is, or null. The start is on the timeline of the reader that Find had.
  const ListedStep* StepOf(size_t worker, uint64_t track, const Name& name, Args args, size_t depth,
                           int64_t start_ns) const;
  // Gives the name that a span has now, or nothing if it stays as it is. `step` is from StepOf. The
  // new arguments are appended to `new_args`.
  static std::optional<Name> Restate(const ListedStep* step, const Name& name, Args args,
                                     std::string& new_args);
  // Restates a batch's spans. Its views are valid until the next call.
  void Edit(EventBatch& batch);

 private:
  struct Worker {
    uint64_t track = 0;
    StepList list;
  };

  bool Matches(const Name& name, Args args) const;
  // For each name of the batch, whether an event of that name may match or be a marked step.
  std::vector<bool> Candidates(const EventBatch& batch) const;
  absl::Status ChooseTracks(const Selection& selection, CaptureReader& reader);
  absl::Status ListSteps(const Selection& selection, CaptureReader& reader);

  std::string pattern_;
  std::vector<Worker> workers_;
  std::deque<std::string> edited_args_;
};

// Makes every later Read give those spans as steps. The same iteration gets the same number on all
// workers: by the collectives that it holds, or else by its time.
absl::Status TakeSpanForSteps(std::string_view name, CaptureReader& reader);

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_STEPS_STEP_SPAN_H_
