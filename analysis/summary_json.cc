#include "analysis/summary_json.h"

#include <nlohmann/json.hpp>

#include "trace/text.h"

namespace profctl::analysis {
namespace {

using Json = nlohmann::ordered_json;
using trace::ToValidUtf8;

constexpr int kSchema = 1;

Json Texts(const std::vector<std::string>& texts) {
  Json array = Json::array();
  for (const std::string& text : texts) array.push_back(ToValidUtf8(text));
  return array;
}

Json MilestoneJson(const trace::Milestone& milestone) {
  return {{"number", milestone.number}, {"inside", milestone.inside}, {"age_ns", milestone.age_ns}};
}

Json IdentityJson(const trace::WorkerInfo& worker) {
  Json collectives = Json::array();
  for (const trace::Milestone& milestone : worker.collectives) {
    Json collective = {{"name", ToValidUtf8(milestone.name)},
                       {"group", ToValidUtf8(milestone.group)},
                       {"peer", milestone.peer}};
    collective.update(MilestoneJson(milestone));
    collectives.push_back(std::move(collective));
  }
  return {{"address", ToValidUtf8(worker.address)},
          {"host", ToValidUtf8(worker.host)},
          {"pid", worker.pid},
          {"rank", worker.rank},
          {"world_size", worker.world_size},
          {"job", ToValidUtf8(worker.job)},
          {"role", ToValidUtf8(worker.role)},
          {"status", trace::StatusName(worker.status)},
          {"message", ToValidUtf8(worker.message)},
          {"last_step", worker.step ? MilestoneJson(*worker.step) : Json()},
          {"last_collectives", std::move(collectives)}};
}

Json WorkerJson(const trace::WorkerInfo& info, const WorkerSummary& worker) {
  Json unavailable = Json::array();
  for (const trace::Unavailable& source : info.unavailable) {
    unavailable.push_back(ToValidUtf8(source.name));
  }
  Json json = IdentityJson(info);
  json.update({{"spans", worker.spans},
               {"instants", worker.instants},
               {"dropped", info.dropped.total()},
               {"steps", worker.steps.count()},
               {"samples", 0},
               {"start_ns", info.start_ns},
               {"end_ns", info.end_ns},
               {"step_time",
                {{"total_ns", worker.steps.total_ns()},
                 {"min_ns", worker.steps.min_ns()},
                 {"max_ns", worker.steps.max_ns()},
                 {"p50_ns", worker.steps.PercentileNs(50)},
                 {"p99_ns", worker.steps.PercentileNs(99)}}},
               {"collective_ns", worker.collective_ns},
               {"clock",
                {{"offset_ns", info.clock.offset_ns},
                 {"error_ns", info.clock.error_ns},
                 {"drift_ppm", info.clock.drift_ppm}}},
               {"unavailable", std::move(unavailable)}});
  return json;
}

Json OpJson(const trace::OpRow& op) {
  return {{"name", ToValidUtf8(op.name)}, {"count", op.count},     {"cut", op.cut},
          {"total_ns", op.total_ns},      {"self_ns", op.self_ns}, {"min_ns", op.min_ns},
          {"max_ns", op.max_ns},          {"p50_ns", op.p50_ns},   {"p99_ns", op.p99_ns}};
}

// ASCII only, so that no name can act on a terminal.
std::string Dump(const Json& document) {
  return document.dump(2, ' ', /*ensure_ascii=*/true) + "\n";
}

}  // namespace

std::string SummaryJson(const Summary& summary, const std::string& path) {
  Json workers = Json::array();
  for (size_t i = 0; i < summary.workers.size(); ++i) {
    workers.push_back(WorkerJson(summary.info.workers[i], summary.workers[i]));
  }
  Json ops = Json::array();
  for (const trace::OpRow& op : summary.ops) ops.push_back(OpJson(op));
  return Dump({{"schema", kSchema},
               {"complete", summary.losses.empty()},
               {"file", path.empty() ? Json() : Json(ToValidUtf8(path))},
               {"start_unix_ns", summary.info.start_wall_ns},
               {"duration_ns", summary.info.duration_ns},
               {"interrupted", summary.info.interrupted},
               {"losses", Texts(summary.losses)},
               {"absent_ranks", trace::ListAbsentRanks(summary.info.workers)},
               {"workers", std::move(workers)},
               {"ops", std::move(ops)},
               {"findings", Json::array()}});
}

std::string StatusJson(std::span<const trace::WorkerInfo> workers, bool complete) {
  Json list = Json::array();
  for (const trace::WorkerInfo& worker : workers) list.push_back(IdentityJson(worker));
  return Dump({{"schema", kSchema}, {"complete", complete}, {"workers", std::move(list)}});
}

}  // namespace profctl::analysis
