#include "analysis/regression/formats.h"
#include "analysis/summary/json_document.h"

namespace profctl::analysis {
namespace {

void WriteInput(const GateResult::Input& input, JsonWriter& json) {
  json.Field("file", input.path).Field("workers", input.workers).Field("steps", input.steps);
}

// Writes an object, or null if `change` is absent.
void WriteChange(const std::optional<Change>& change, JsonWriter& json) {
  if (!change) {
    json.Null();
    return;
  }
  const Change::Interval interval = change->interval.value_or(Change::Interval());
  json.BeginObject().Field("base", Whole(change->base)).Field("new", Whole(change->now));
  json.Field("change", Whole(change->difference())).Key("relative");
  change->base > 0 ? json.Value(change->difference() / change->base) : json.Null();
  json.FieldOrNull("low", change->interval.has_value(), Whole(interval.low));
  json.FieldOrNull("high", change->interval.has_value(), Whole(interval.high));
  json.Field("beyond_noise", change->beyond_noise()).End();
}

// Without a comparison, the same fields are null or empty.
void WriteComparison(const std::optional<Comparison>& known, JsonWriter& json) {
  const Comparison comparison = known.value_or(Comparison());
  json.Key("responsible").Objects(comparison.culprits, [&](const Culprit& culprit) {
    json.Field("name", culprit.name).FieldOrNull("worker", !culprit.worker.empty(), culprit.worker);
    json.Field("change_ns", Whole(culprit.change_ns));
  });
  WriteChange(known ? std::optional(comparison.step_ns) : std::nullopt, json.Key("step_ns"));
  WriteChange(known ? std::optional(comparison.between_ns) : std::nullopt,
              json.Key("between_steps_ns"));
  WriteChange(comparison.memory_bytes, json.Key("memory_peak_bytes"));
  json.Key("ops").Objects(comparison.ops, [&](const OpChange& op) {
    json.Field("name", op.name).Field("collective", op.collective);
    WriteChange(op.self_ns, json.Key("self_ns"));
  });
}

}  // namespace

std::string GateJson(const GateResult& result) {
  JsonWriter json = BeginDocument();
  json.Field("outcome", kOutcomeNames[static_cast<size_t>(result.outcome())]);
  WriteInput(result.run, json.Key("run").BeginObject());
  json.End().Key("baselines");
  json.Objects(result.baselines, [&](const GateResult::Input& input) { WriteInput(input, json); });
  json.Key("checks").Objects(result.checks, [&](const CheckResult& check) {
    json.Field("name", check.name);
    json.Field("outcome", kOutcomeNames[static_cast<size_t>(check.outcome)]);
    json.Field("value", check.value).Field("limit", check.limit).Field("message", check.message);
  });
  WriteComparison(result.comparison, json.Field("notes", result.notes));
  return EndDocument(json);
}

}  // namespace profctl::analysis
