#include "client/capture/common_steps.h"

#include <algorithm>
#include <utility>

namespace profctl::client {
namespace {

// How far a worker may run ahead of the rest. Bounds memory where one of them takes no steps.
size_t MaxLead(size_t workers) {
  constexpr size_t kAllSteps = 2'000'000;
  return std::clamp<size_t>(kAllSteps / workers, 100, 100'000);
}

}  // namespace

CommonSteps::CommonSteps(size_t workers, size_t wanted, size_t skipped)
    : wanted_(wanted), skipped_(skipped), workers_(workers), awaited_(workers) {}

void CommonSteps::Start(size_t worker, int64_t start_ns) {
  workers_[worker].decoder.emplace(
      trace::DecodeOptions{.categories = trace::kStepCategory, .from_ns = start_ns});
}

void CommonSteps::KeepIfCommon(int64_t step) {
  if (!complete() && holders_[step] == awaited_) common_.push_back(step);
}

bool CommonSteps::AddChunk(size_t index, std::string_view chunk) {
  Worker& worker = workers_[index];
  if (complete() || !worker.awaited || !worker.decoder) return true;
  if (!worker.decoder->Decode(chunk, decoded_).ok()) return false;
  const size_t max_steps = skipped_ + wanted_ + MaxLead(workers_.size());
  for (const trace::Event& event : decoded_.batch.events) {
    if (decoded_.batch.names[event.name].kind != trace::Kind::kStep || event.cut()) continue;
    const std::optional<int64_t> step = event.args.Find<int64_t>(trace::kStepArg);
    if (!step || worker.steps.size() >= max_steps) continue;
    if (!worker.steps.try_emplace(*step, Times{event.start_ns, event.end_ns}).second) continue;
    ++holders_[*step];
    KeepIfCommon(*step);
  }
  return true;
}

void CommonSteps::Remove(size_t index) {
  if (complete() || !std::exchange(workers_[index].awaited, false)) return;
  --awaited_;
  for (const auto& [step, times] : workers_[index].steps) --holders_[step];
  const auto other = std::ranges::find_if(workers_, &Worker::awaited);
  if (other == workers_.end()) return;
  std::vector<std::pair<int64_t, int64_t>> by_time;
  for (const auto& [step, times] : other->steps) by_time.emplace_back(times.start_ns, step);
  std::ranges::sort(by_time);
  common_.clear();
  for (const auto& [start_ns, step] : by_time) KeepIfCommon(step);
}

CommonSteps::Window CommonSteps::WindowOf(size_t worker) const {
  Window window;
  const auto& steps = workers_[worker].steps;
  const std::span<const int64_t> kept = numbers();
  for (const int64_t step : kept) {
    const auto found = steps.find(step);
    if (found == steps.end()) continue;
    const auto [start_ns, end_ns] = found->second;
    window = {std::min(start_ns, window.start_ns.value_or(start_ns)),
              std::max(end_ns, window.end_ns.value_or(end_ns))};
  }
  if (!kept.empty() && !steps.contains(kept.front())) window.start_ns.reset();
  if (!kept.empty() && !steps.contains(kept.back())) window.end_ns.reset();
  return window;
}

}  // namespace profctl::client
