#include "client/capture/common_steps.h"

#include <algorithm>
#include <numeric>
#include <ranges>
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

CommonSteps::Key CommonSteps::KeyOf(const Worker& worker, const Step& step) const {
  return {aligned_ ? step.epoch - worker.first_epoch : 0, step.number};
}

// Returns whether that made the step common.
bool CommonSteps::Index(Worker& worker, size_t step) {
  const Key key = KeyOf(worker, worker.steps[step]);
  return worker.indices.try_emplace(key, step).second && worker.awaited &&
         ++holders_[key] == awaited_;
}

void CommonSteps::AlignEpochs(const Key& first) {
  aligned_ = true;
  holders_.clear();
  for (Worker& worker : workers_) {
    if (const auto found = worker.indices.find(first); found != worker.indices.end()) {
      worker.first_epoch = worker.steps[found->second].epoch;
    }
    worker.indices.clear();
    for (size_t i = 0; i < worker.steps.size(); ++i) Index(worker, i);
  }
}

// Lists the common steps anew.
void CommonSteps::FindCommon() {
  const auto any = std::ranges::find_if(workers_, &Worker::awaited);
  if (any == workers_.end()) return;
  common_.clear();
  std::vector<size_t> by_time(any->steps.size());
  std::iota(by_time.begin(), by_time.end(), 0);
  std::ranges::stable_sort(by_time, {}, [&any](size_t i) { return any->steps[i].start_ns; });
  for (const size_t i : by_time) {
    const Key key = KeyOf(*any, any->steps[i]);
    if (complete() || any->indices[key] != i || holders_[key] != awaited_) continue;
    if (!aligned_) AlignEpochs(key);
    common_.push_back(key);
  }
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
    int64_t epoch = 0;
    if (!worker.steps.empty()) {
      const Step& last = worker.steps.back();
      if (*step == last.number) continue;
      // Steps that overlap may end out of order within one epoch.
      epoch = last.epoch + (*step < last.number && event.start_ns >= last.end_ns ? 1 : 0);
    }
    worker.steps.push_back({epoch, *step, event.start_ns, event.end_ns});
    if (!Index(worker, worker.steps.size() - 1) || complete()) continue;
    if (aligned_) {
      common_.push_back(KeyOf(worker, worker.steps.back()));
    } else {
      FindCommon();
    }
  }
  return true;
}

void CommonSteps::Remove(size_t index) {
  if (complete() || !std::exchange(workers_[index].awaited, false)) return;
  --awaited_;
  for (const auto& [key, step] : workers_[index].indices) --holders_[key];
  FindCommon();
}

std::vector<int64_t> CommonSteps::numbers() const {
  const auto numbers = std::views::values(kept());
  return {numbers.begin(), numbers.end()};
}

CommonSteps::Window CommonSteps::WindowOf(size_t worker) const {
  Window window;
  const auto& indices = workers_[worker].indices;
  const std::span<const Key> keys = kept();
  for (const Key& key : keys) {
    const auto found = indices.find(key);
    if (found == indices.end()) continue;
    const auto [epoch, number, start_ns, end_ns] = workers_[worker].steps[found->second];
    window = {std::min(start_ns, window.start_ns.value_or(start_ns)),
              std::max(end_ns, window.end_ns.value_or(end_ns))};
  }
  if (!keys.empty() && !indices.contains(keys.front())) window.start_ns.reset();
  if (!keys.empty() && !indices.contains(keys.back())) window.end_ns.reset();
  return window;
}

}  // namespace profctl::client
