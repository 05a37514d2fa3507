#include "client/watch/json_events.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "analysis/summary/summary_json.h"
#include "base/text.h"

namespace profctl::client::watch {
namespace {

using Json = nlohmann::ordered_json;

Json Event(const char* name, int64_t wall_ns) {
  return {{"schema", 1}, {"event", name}, {"unix_ns", wall_ns}};
}

std::string Line(const Json& event) { return event.dump(-1, ' ', /*ensure_ascii=*/true) + "\n"; }

}  // namespace

std::string StatusEvent(Readings readings, int64_t wall_ns) {
  Json workers = Json::array();
  for (const Reading* reading : readings) {
    const trace::WorkerInfo& worker = reading->info;
    const std::optional<int64_t> usual_ns = UsualStepNs(worker.recent_step_ns);
    workers.push_back(
        {{"address", ToValidUtf8(worker.address)},
         {"pid", worker.pid},
         {"rank", worker.rank},
         {"status", trace::StatusName(worker.status)},
         {"step", worker.step ? Json(worker.step->number) : Json()},
         {"step_ns", worker.recent_step_ns.empty() ? Json() : Json(worker.recent_step_ns.back())},
         {"usual_step_ns", usual_ns ? Json(*usual_ns) : Json()},
         {"position", ToValidUtf8(worker.Position())}});
  }
  Json event = Event("status", wall_ns);
  event["workers"] = std::move(workers);
  return Line(event);
}

std::string SnapshotEvent(const Alarm& alarm, const analysis::Summary& summary,
                          const std::string& path, int64_t wall_ns) {
  Json event = Event("snapshot", wall_ns);
  event["trigger"] = alarm.kind == Alarm::Kind::kStall ? "stall" : "slow_step";
  event["reason"] = ToValidUtf8(alarm.reason);
  Json document = Json::parse(analysis::SummaryJson(summary, path));
  for (const char* field : {"file", "complete", "losses", "findings"}) {
    event[field] = std::move(document[field]);
  }
  return Line(event);
}

}  // namespace profctl::client::watch
