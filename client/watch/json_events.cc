#include "client/watch/json_events.h"

#include <algorithm>

#include "analysis/summary/json_document.h"
#include "analysis/summary/summary_json.h"

namespace profctl::client::watch {
namespace {

JsonWriter BeginEvent(std::string_view name, int64_t wall_ns) {
  JsonWriter json = analysis::BeginDocument(/*indent=*/0);
  json.Field("event", name).Field("unix_ns", wall_ns);
  return json;
}

}  // namespace

std::string StatusEvent(Readings readings, int64_t wall_ns) {
  JsonWriter json = BeginEvent("status", wall_ns);
  json.Key("workers").Objects(readings, [&](const Reading* reading) {
    const trace::WorkerInfo& worker = reading->info;
    json.Field("address", worker.address).Field("pid", worker.pid).Field("rank", worker.rank);
    json.Field("status", trace::StatusName(worker.status)).Key("step");
    worker.step ? json.Value(worker.step->number) : json.Null();
    json.Key("step_ns");
    worker.recent_step_ns.empty() ? json.Null() : json.Value(worker.recent_step_ns.back());
    json.Field("usual_step_ns", UsualStepNs(worker.recent_step_ns));
    json.Field("position", worker.Position());
  });
  return analysis::EndDocument(json);
}

std::string ServingEvent(const std::string& url, int64_t wall_ns) {
  JsonWriter json = BeginEvent("serving", wall_ns);
  return analysis::EndDocument(json.Field("url", url));
}

std::string FindingEvent(const Incident& incident, bool has_begun, int64_t wall_ns) {
  JsonWriter json = BeginEvent(has_begun ? "finding_began" : "finding_ended", wall_ns);
  const analysis::Summary& summary = *incident.summary;
  const auto answered = std::ranges::find_if(summary.info.workers, &trace::WorkerInfo::recorded);
  json.Field("id", incident.id)
      .Field("job", answered->job)
      .Field("mean_step_ns", summary.verdict.mean_step_ns);
  analysis::WriteFinding(summary, *incident.finding, json);
  return analysis::EndDocument(json);
}

std::string SnapshotEvent(const Alarm& alarm, const analysis::Summary& summary,
                          const std::string& path, int64_t wall_ns) {
  JsonWriter json = BeginEvent("snapshot", wall_ns);
  json.Field("trigger", alarm.kind == Alarm::Kind::kStall ? "stall" : "slow_step");
  json.Field("reason", alarm.reason).FieldOrNull("file", !path.empty(), path);
  json.Field("complete", summary.losses.empty()).Field("losses", summary.losses);
  analysis::WriteFindings(summary, json);
  return analysis::EndDocument(json);
}

}  // namespace profctl::client::watch
