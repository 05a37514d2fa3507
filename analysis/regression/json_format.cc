#include <nlohmann/json.hpp>

#include "analysis/regression/formats.h"
#include "base/text.h"

namespace profctl::analysis {
namespace {

using OrderedJson = nlohmann::ordered_json;

constexpr int kSchema = 1;

OrderedJson InputJson(const GateResult::Input& input) {
  return {{"file", ToValidUtf8(input.path)}, {"workers", input.workers}, {"steps", input.steps}};
}

OrderedJson ChangeJson(const Change& change) {
  return {{"base", Whole(change.base)},
          {"new", Whole(change.now)},
          {"change", Whole(change.difference())},
          {"relative",
           change.base > 0 ? OrderedJson(change.difference() / change.base) : OrderedJson()},
          {"low", change.interval ? OrderedJson(Whole(change.interval->low)) : OrderedJson()},
          {"high", change.interval ? OrderedJson(Whole(change.interval->high)) : OrderedJson()},
          {"beyond_noise", change.beyond_noise()}};
}

void AddComparison(const Comparison& comparison, OrderedJson& document) {
  document["step_ns"] = ChangeJson(comparison.step_ns);
  document["between_steps_ns"] = ChangeJson(comparison.between_ns);
  if (comparison.memory_bytes) document["memory_peak_bytes"] = ChangeJson(*comparison.memory_bytes);
  for (const Culprit& culprit : comparison.culprits) {
    document["responsible"].push_back(
        {{"name", culprit.name},
         {"worker", culprit.worker.empty() ? OrderedJson() : OrderedJson(culprit.worker)},
         {"change_ns", Whole(culprit.change_ns)}});
  }
  for (const OpChange& op : comparison.ops) {
    document["ops"].push_back(
        {{"name", op.name}, {"collective", op.collective}, {"self_ns", ChangeJson(op.self_ns)}});
  }
}

}  // namespace

std::string GateJson(const GateResult& result) {
  OrderedJson document = {{"schema", kSchema},
                          {"outcome", kOutcomeNames[static_cast<size_t>(result.outcome())]},
                          {"run", InputJson(result.run)}};
  for (const char* key : {"baselines", "checks", "notes", "responsible"}) {
    document[key] = OrderedJson::array();
  }
  for (const char* key : {"step_ns", "between_steps_ns", "memory_peak_bytes"}) document[key] = {};
  document["ops"] = OrderedJson::array();
  for (const GateResult::Input& input : result.baselines) {
    document["baselines"].push_back(InputJson(input));
  }
  for (const CheckResult& check : result.checks) {
    document["checks"].push_back(
        {{"name", ToValidUtf8(check.name)},
         {"outcome", kOutcomeNames[static_cast<size_t>(check.outcome)]},
         {"value", check.value ? OrderedJson(*check.value) : OrderedJson()},
         {"limit", check.limit ? OrderedJson(*check.limit) : OrderedJson()},
         {"message", ToValidUtf8(check.message)}});
  }
  for (const std::string& note : result.notes) document["notes"].push_back(ToValidUtf8(note));
  if (result.comparison) AddComparison(*result.comparison, document);
  // ASCII only, so that no name can act on a terminal.
  return document.dump(2, ' ', /*ensure_ascii=*/true) + "\n";
}

}  // namespace profctl::analysis
