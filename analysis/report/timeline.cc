#include "analysis/report/timeline.h"

#include <algorithm>
#include <functional>
#include <string_view>
#include <tuple>
#include <utility>

#include "analysis/report/page_values.h"
#include "analysis/summary/path_lanes.h"
#include "trace/model/collective.h"
#include "trace/model/gpu.h"
#include "trace/stats/gpu_launches.h"

namespace profctl::analysis::report {
namespace {

constexpr size_t kMaxSpans = 32'000;
constexpr size_t kMaxTracks = 12;  // For each worker.
constexpr uint16_t kMaxRows = 32;  // For each track.
constexpr size_t kMaxNames = 3000;

class Names {
 public:
  size_t IndexOf(std::string_view name, bool always) {
    if (!always && names_.size() >= kMaxNames && !indices_.contains(name)) name = "[other names]";
    const auto [entry, added] = indices_.try_emplace(name, names_.size());
    if (added) names_.push_back(name);
    return entry->second;
  }

  void Write(JsonWriter& json) const {
    json.BeginArray();
    for (const std::string_view name : names_) json.Value(PageText(name));
    json.End();
  }

 private:
  std::map<std::string_view, size_t> indices_;
  std::vector<std::string_view> names_;
};

}  // namespace

Timeline::Timeline(const Summary& summary, const ShownWorkers& shown) : verdict_(summary.verdict) {
  selection_.workers = shown.in_timeline;
  int64_t from_ns = trace::kMaxTimeNs;
  int64_t to_ns = 0;
  for (const size_t worker : shown.in_timeline) {
    spans_.try_emplace(worker);
    const std::vector<StepTimes>& steps = verdict_.workers[worker].steps;
    if (verdict_.worst_step >= steps.size()) continue;
    from_ns = std::min(from_ns, steps[verdict_.worst_step].start_ns);
    to_ns = std::max(to_ns, steps[verdict_.worst_step].end_ns);
  }
  selection_.from_ns = from_ns < to_ns ? from_ns : 0;
  selection_.to_ns = from_ns < to_ns ? to_ns : summary.info.duration_ns;
  if (is_hung()) {
    selection_.from_ns = 0;
    selection_.to_ns = summary.info.duration_ns;
  }
  for (const Finding& finding : verdict_.findings) blamed_names_.push_back(finding.where);
  AddPathLanes(verdict_.account.critical_path, selection_);
}

void Timeline::Add(const trace::EventBatch& batch) {
  const auto worth = [](const Span& span) {
    return std::tuple(span.blamed, span.duration_ns, -span.depth);
  };
  const auto found = spans_.find(batch.worker);
  if (found == spans_.end()) return;
  std::vector<Span>& heap = found->second;
  size_t blamed = std::ranges::count(heap, true, &Span::blamed);
  const size_t limit = kMaxSpans / spans_.size();
  for (const trace::Event& event : batch.events) {
    const trace::Name& name = batch.names[event.name];
    // A neighbouring step can touch the edge.
    if (trace::IsInstant(name.kind) || (event.cut() && event.duration_ns() == 0)) continue;
    ++seen_;
    Span span{event.start_ns, event.duration_ns(), event.depth, name.kind, event.cut()};
    span.communicates =
        trace::IsCommunicationKernel(name) || name.kind == trace::Kind::kGpuCollective ||
        (name.kind == trace::Kind::kWait &&
         event.args.Find<std::string_view>(trace::kAwaitsArg) == trace::kAwaitsCollective);
    span.blamed =
        blamed < limit / 2 && std::ranges::find(blamed_names_, name.text) != blamed_names_.end();
    blamed += span.blamed;
    if (event.depth >= kMaxRows && !span.blamed) continue;
    if (heap.size() == limit) {
      if (worth(span) <= worth(heap.front())) continue;
      std::ranges::pop_heap(heap, std::greater(), worth);
      heap.pop_back();
    }
    span.track = batch.tracks[event.track].id;
    span.track_name = ClipName(batch.tracks[event.track].name);
    span.name = ClipName(name.text);
    heap.push_back(std::move(span));
    std::ranges::push_heap(heap, std::greater(), worth);
  }
}

void Timeline::Write(JsonWriter& json) const {
  Names names;
  int64_t kept = 0;
  json.BeginObject().Field("from", selection_.from_ns).Field("to", selection_.to_ns);
  json.Key("workers").BeginArray();
  for (const size_t worker : selection_.workers) {
    std::map<uint64_t, std::vector<const Span*>> by_track;
    for (const Span& span : spans_.at(worker)) by_track[span.track].push_back(&span);
    std::vector<std::vector<const Span*>> tracks;
    tracks.reserve(by_track.size());
    for (auto& [id, spans] : by_track) tracks.push_back(std::move(spans));
    // Those with a step come first, then the critical path and those with a blamed span, then GPU
    // streams, and then the busiest.
    std::ranges::stable_sort(tracks, std::greater(), [](const std::vector<const Span*>& spans) {
      std::tuple<bool, bool, bool, double> worth;
      for (const Span* span : spans) {
        std::get<0>(worth) |= span->kind == trace::Kind::kStep;
        std::get<1>(worth) |= span->blamed || span->track == trace::kCriticalPathTrack;
        std::get<2>(worth) |=
            trace::RunsOnGpu(span->kind) || span->kind == trace::Kind::kGpuCollective;
        std::get<3>(worth) += static_cast<double>(span->duration_ns);
      }
      return worth;
    });
    tracks.resize(std::min(tracks.size(), kMaxTracks));

    const std::vector<StepTimes>& steps = verdict_.workers[worker].steps;
    const StepTimes step = verdict_.worst_step < steps.size() && !is_hung()
                               ? steps[verdict_.worst_step]
                               : StepTimes{selection_.from_ns, selection_.to_ns};
    json.BeginObject().Field("id", worker).Field("stepStart", step.start_ns - selection_.from_ns);
    json.Field("stepEnd", step.end_ns - selection_.from_ns).Key("tracks").BeginArray();
    for (std::vector<const Span*>& spans : tracks) {
      std::ranges::sort(spans, {}, [](const Span* s) { return std::pair(s->start_ns, s->depth); });
      json.BeginObject()
          .Field("name", PageText(spans.front()->track_name))
          .Key("spans")
          .BeginArray();
      for (const Span* span : spans) {
        json.BeginArray().Value(span->start_ns - selection_.from_ns).Value(span->duration_ns);
        json.Value(span->depth).Value(names.IndexOf(span->name, span->blamed));
        json.Value(static_cast<int64_t>(span->kind)).Value(span->cut ? 1 : 0);
        if (span->communicates) json.Value(1);
        json.End();
        ++kept;
      }
      json.End().End();
    }
    json.End().End();
  }
  json.End().Field("seen", seen_).Field("kept", kept).Key("kinds").BeginArray();
  for (const trace::KindInfo& kind : trace::kKinds) json.Value(kind.name);
  names.Write(json.End().Key("names"));
  json.End();
}

}  // namespace profctl::analysis::report
