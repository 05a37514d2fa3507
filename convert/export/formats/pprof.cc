// pprof's Profile: the sampled stacks or, for a capture without any, the spans by their nesting.

#include <algorithm>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "convert/export/encoding/labels.h"
#include "convert/export/formats.h"
#include "convert/export/pprof_profile.h"
#include "trace/stats/instants.h"
#include "trace/stats/open_charges.h"

namespace profctl::trace {
namespace {

// This is decided for the whole capture, so that all of its slices have one type and pprof can
// merge them.
absl::StatusOr<bool> HasSamples(CaptureReader& reader) {
  if ((reader.info().categories & kSampleCategory) == 0) return false;
  bool found = false;
  absl::Status read = reader.Read({}, [&](const EventBatch& batch) {
    found = std::ranges::any_of(batch.events, [&](const Event& event) {
      return batch.names[event.name].kind == Kind::kSample;
    });
    return found ? absl::CancelledError() : absl::OkStatus();
  });
  if (!found && !read.ok()) return read;
  return found;
}

class PprofWriter {
 public:
  PprofWriter(const CaptureInfo& info, bool sampled, ExportStream& out)
      : info_(info),
        sampled_(sampled),
        profile_(out, sampled ? "samples" : "spans", sampled ? "cpu" : "wall") {}

  void Add(const EventBatch& batch) {
    stacks_.assign(batch.names.size(), {});
    labels_.assign(batch.tracks.size(), {});
    for (const Event& event : batch.events) {
      const Kind kind = batch.names[event.name].kind;
      if (kind == Kind::kSample) {
        AddSample(batch, event);
      } else if (!sampled_ && !IsInstant(kind)) {
        AddSpan(batch, event);
      }
    }
  }

  void Finish(const Selection& selection) {
    std::vector<std::string> comments;
    for (const std::string& loss : ListLosses(info_)) {
      comments.push_back(absl::StrCat(kLossCategory, ": ", loss));
    }
    const int64_t from_ns = std::clamp<int64_t>(selection.from_ns, 0, info_.duration_ns);
    const int64_t to_ns = std::clamp(selection.to_ns, from_ns, info_.duration_ns);
    profile_.Finish(SaturatingAdd(info_.start_wall_ns, from_ns), to_ns - from_ns, comments);
  }

 private:
  // The self times of the spans inside one, by their stacks up to it.
  using Inside = absl::btree_map<std::string, PprofValues>;

  void AddSample(const EventBatch& batch, const Event& event) {
    std::string& stack = stacks_[event.name];
    if (stack.empty()) {
      for (const std::string_view frame : SplitStack(batch.names[event.name].text)) {
        stack += profile_.Frame(frame);
      }
    }
    std::string labels = LabelsOf(batch, event);
    if (event.parent != kNoName) labels += profile_.Label("span", batch.names[event.parent].text);
    profile_.Add(stack, labels, {1, ReadDurationNs(event)});
  }

  // A span comes after those inside it, so their stacks grow outward, and are whole at depth 0.
  void AddSpan(const EventBatch& batch, const Event& event) {
    std::string& frame = stacks_[event.name];
    if (frame.empty()) frame = profile_.Frame(batch.names[event.name].text);
    const Inside inside = open_.Take(batch, event);
    Inside* parent = open_.Around(batch, event);
    const auto pass_on = [&](const std::string& stack, const PprofValues& values) {
      if (parent != nullptr) {
        (*parent)[stack].Add(values);
      } else {
        profile_.Add(stack, LabelsOf(batch, event), values);
      }
    };
    for (const auto& [stack, values] : inside) pass_on(stack + frame, values);
    pass_on(frame, {1, event.self_ns});
  }

  const std::string& LabelsOf(const EventBatch& batch, const Event& event) {
    std::string& labels = labels_[event.track];
    if (labels.empty()) {
      const WorkerInfo& worker = info_.workers[batch.worker];
      // The label is text, because pprof drops a numeric label of 0.
      if (worker.rank >= 0) labels += profile_.Label("rank", absl::StrCat(worker.rank));
      labels += profile_.Label("worker", worker.address);
      labels += profile_.Label("thread", TrackLabel(batch.tracks[event.track]));
    }
    return labels;
  }

  const CaptureInfo& info_;
  bool sampled_;
  PprofProfile profile_;
  OpenCharges<Inside> open_;
  // By index into the batch's names and tracks. Empty until used.
  std::vector<std::string> stacks_;
  std::vector<std::string> labels_;
};

}  // namespace

absl::Status WritePprof(CaptureReader& reader, const Selection& selection, ExportStream& out) {
  ASSIGN_OR_RETURN(const bool sampled, HasSamples(reader));
  PprofWriter writer(reader.info(), sampled, out);
  RETURN_IF_ERROR(reader.Read(selection, [&](const EventBatch& batch) {
    writer.Add(batch);
    return out.status();
  }));
  writer.Finish(selection);
  return out.status();
}

}  // namespace profctl::trace
