#include <nlohmann/json.hpp>

#include "analysis/gate/formats.h"
#include "trace/text.h"

namespace profctl::analysis {
namespace {

using Json = nlohmann::ordered_json;
using trace::ToValidUtf8;

constexpr int kSchema = 1;

Json InputJson(const GateResult::Input& input) {
  return {{"file", ToValidUtf8(input.path)}, {"workers", input.workers}, {"steps", input.steps}};
}

Json ChangeJson(const Change& change) {
  return {{"base", Whole(change.base)},
          {"new", Whole(change.now)},
          {"change", Whole(change.difference())},
          {"relative", change.base > 0 ? Json(change.difference() / change.base) : Json()},
          {"low", change.interval ? Json(Whole(change.interval->low)) : Json()},
          {"high", change.interval ? Json(Whole(change.interval->high)) : Json()},
          {"beyond_noise", change.beyond_noise()}};
}

void AddComparison(const Comparison& comparison, Json& document) {
  document["step_ns"] = ChangeJson(comparison.step_ns);
  document["between_steps_ns"] = ChangeJson(comparison.between_ns);
  if (comparison.memory_bytes) document["memory_peak_bytes"] = ChangeJson(*comparison.memory_bytes);
  for (const Culprit& culprit : comparison.culprits) {
    document["responsible"].push_back(
        {{"name", culprit.name},
         {"worker", culprit.worker.empty() ? Json() : Json(culprit.worker)},
         {"change_ns", Whole(culprit.change_ns)}});
  }
  for (const OpChange& op : comparison.ops) {
    document["ops"].push_back(
        {{"name", op.name}, {"collective", op.collective}, {"self_ns", ChangeJson(op.self_ns)}});
  }
}

}  // namespace

std::string GateJson(const GateResult& result) {
  Json document = {{"schema", kSchema},
                   {"outcome", kOutcomeNames[static_cast<size_t>(result.outcome())]},
                   {"run", InputJson(result.run)}};
  for (const char* key : {"baselines", "checks", "notes", "responsible"}) {
    document[key] = Json::array();
  }
  for (const char* key : {"step_ns", "between_steps_ns", "memory_peak_bytes"}) document[key] = {};
  document["ops"] = Json::array();
  for (const GateResult::Input& input : result.baselines) {
    document["baselines"].push_back(InputJson(input));
  }
  for (const CheckResult& check : result.checks) {
    document["checks"].push_back({{"name", ToValidUtf8(check.name)},
                                  {"outcome", kOutcomeNames[static_cast<size_t>(check.outcome)]},
                                  {"value", check.value ? Json(*check.value) : Json()},
                                  {"limit", check.limit ? Json(*check.limit) : Json()},
                                  {"message", ToValidUtf8(check.message)}});
  }
  for (const std::string& note : result.notes) document["notes"].push_back(ToValidUtf8(note));
  if (result.comparison) AddComparison(*result.comparison, document);
  // ASCII only, so that no name can act on a terminal.
  return document.dump(2, ' ', /*ensure_ascii=*/true) + "\n";
}

}  // namespace profctl::analysis
