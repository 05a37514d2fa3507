#include "analysis/report/timeline.h"

#include <algorithm>
#include <functional>
#include <string_view>
#include <tuple>
#include <utility>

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

  void Write(PageJson& json) const {
    json.Open("[");
    for (const std::string_view name : names_) json.Text(name);
    json.Close("]");
  }

 private:
  std::map<std::string_view, size_t> indices_;
  std::vector<std::string_view> names_;
};

}  // namespace

Timeline::Timeline(const Summary& summary, const Lineup& lineup) : verdict_(summary.verdict) {
  selection_.workers = lineup.in_timeline;
  int64_t from_ns = trace::kMaxTimeNs;
  int64_t to_ns = 0;
  for (const size_t worker : lineup.in_timeline) {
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
    span.communicates = trace::IsCommunicationKernel(name);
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
    span.track_name = PageJson::Clip(batch.tracks[event.track].name);
    span.name = PageJson::Clip(name.text);
    heap.push_back(std::move(span));
    std::ranges::push_heap(heap, std::greater(), worth);
  }
}

void Timeline::Write(PageJson& json) const {
  Names names;
  int64_t kept = 0;
  json.Open("{").Field("from", selection_.from_ns).Field("to", selection_.to_ns);
  json.Key("workers").Open("[");
  for (const size_t worker : selection_.workers) {
    std::map<uint64_t, std::vector<const Span*>> by_track;
    for (const Span& span : spans_.at(worker)) by_track[span.track].push_back(&span);
    std::vector<std::vector<const Span*>> tracks;
    tracks.reserve(by_track.size());
    for (auto& [id, spans] : by_track) tracks.push_back(std::move(spans));
    // Those with a step or a blamed span come first, then GPU streams, and then the busiest.
    std::ranges::stable_sort(tracks, std::greater(), [](const std::vector<const Span*>& spans) {
      std::tuple<bool, bool, bool, double> worth;
      for (const Span* span : spans) {
        std::get<0>(worth) |= span->kind == trace::Kind::kStep;
        std::get<1>(worth) |= span->blamed;
        std::get<2>(worth) |= trace::RunsOnGpu(span->kind);
        std::get<3>(worth) += static_cast<double>(span->duration_ns);
      }
      return worth;
    });
    tracks.resize(std::min(tracks.size(), kMaxTracks));

    const std::vector<StepTimes>& steps = verdict_.workers[worker].steps;
    const StepTimes step = verdict_.worst_step < steps.size() && !is_hung()
                               ? steps[verdict_.worst_step]
                               : StepTimes{selection_.from_ns, selection_.to_ns};
    json.Open("{").Field("id", worker).Field("stepStart", step.start_ns - selection_.from_ns);
    json.Field("stepEnd", step.end_ns - selection_.from_ns).Key("tracks").Open("[");
    for (std::vector<const Span*>& spans : tracks) {
      std::ranges::sort(spans, {}, [](const Span* s) { return std::pair(s->start_ns, s->depth); });
      json.Open("{").Field("name", spans.front()->track_name).Key("spans").Open("[");
      for (const Span* span : spans) {
        json.Open("[").Number(span->start_ns - selection_.from_ns).Number(span->duration_ns);
        json.Number(span->depth).Number(names.IndexOf(span->name, span->blamed));
        json.Number(static_cast<int64_t>(span->kind)).Number(span->cut);
        if (span->communicates) json.Number(1);
        json.Close("]");
        ++kept;
      }
      json.Close("]").Close("}");
    }
    json.Close("]").Close("}");
  }
  json.Close("]").Field("seen", seen_).Field("kept", kept).Key("kinds").Open("[");
  for (const trace::KindInfo& kind : trace::kKinds) json.Text(kind.name);
  names.Write(json.Close("]").Key("names"));
  json.Close("}");
}

}  // namespace profctl::analysis::report
