#include "agent/sources/cupti/gpu_source.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "agent/sources/cupti/held_records.h"
#include "agent/sources/cupti/mapped_cuda.h"
#include "agent/sources/cupti/tracer.h"
#include "base/system_clock.h"

namespace profctl::agent {
namespace {

using cupti::Losses;

// The longest wait for the tracer. A coordinator gives up on a worker that is silent for three
// seconds.
constexpr int64_t kTracerTimeoutNs = 2'000'000'000;
// A window waits for CUPTI for half of its length, within these bounds, and then opens without
// it.
constexpr int64_t kLeastHoldNs = 300'000'000;
constexpr int64_t kMostHoldNs = kTracerTimeoutNs;

class GpuSource final : public Source {
 public:
  explicit GpuSource(const SourceOptions& options)
      : memory_bytes_(options.memory_bytes),
        hold_ns_(std::clamp(options.duration_ns / 2, kLeastHoldNs, kMostHoldNs)),
        held_(options.memory_bytes / 8) {
    Begin();
  }

  void Collect(const SourcePass& pass, SourceSink& sink) override {
    if (stage_ == Stage::kOver) {
      // Restart, because another consumer still wants GPU events.
      Begin();
      if ((pass.open & trace::kGpuCategory) != 0) Count(Losses::kRestart);
    }
    const int64_t now_ns = MonotonicNs();
    if (tracer_) Take(tracer_->TakeUpdate(), now_ns);
    // This does not test `closing`, which is also set for a snapshot and when other consumers end.
    if ((pass.ending & trace::kGpuCategory) != 0) {
      held_.ReleaseAll(now_ns, sink);
      stage_ = Stage::kOver;
    } else {
      // While settling, release nothing by age, so that the last buffers are sorted with the rest.
      held_.Release(stage_ == Stage::kSettling ? 0 : now_ns, sink);
    }
    // A consumer counts only what is lost once its window is open.
    if (((pass.open | pass.ending) & trace::kGpuCategory) == 0) return;
    sink.CountGpuDropped(losses_.total() - std::exchange(reported_, losses_.total()));
  }

  bool starting() const override { return stage_ != Stage::kRunning; }

  bool Settle() override {
    if (stage_ == Stage::kOver) return true;
    if (stage_ != Stage::kSettling) {
      stage_ = Stage::kSettling;
      give_up_ns_ = MonotonicNs() + kTracerTimeoutNs;
      if (tracer_) tracer_->Finish();
    }
    return !tracer_;
  }

  std::string method() const override { return refusal_.empty() ? "cupti" : ""; }
  std::string note() const override {
    if (!refusal_.empty()) return refusal_;
    return late_refusal_.empty() ? losses_.Describe() : late_refusal_;
  }

 private:
  enum class Stage : uint8_t { kStarting, kRunning, kSettling, kOver };

  void Begin() {
    stage_ = Stage::kStarting;
    give_up_ns_ = MonotonicNs() + hold_ns_;
    refusal_.clear();
    late_refusal_.clear();
    losses_ = {};
    reported_ = 0;
    tracer_.emplace(memory_bytes_);
  }

  void Count(Losses::Cause cause) { ++losses_.counts[cause]; }

  void Take(cupti::Tracer::Update update, int64_t now_ns) {
    const bool in_time = stage_ == Stage::kStarting;
    if (in_time) {
      if (!update.started && now_ns < give_up_ns_) return;
      stage_ = Stage::kRunning;
      if (!update.started) Count(Losses::kLateStart);
    }
    if (update.started && !update.started->ok()) {
      (in_time ? refusal_ : late_refusal_) = update.started->message();
      tracer_.reset();
      return;
    }
    losses_.Add(update.losses);
    // A tracer that still delivers records is slow, not stuck, so extend the deadline.
    if (!update.records.empty()) give_up_ns_ = now_ns + kTracerTimeoutNs;
    for (cupti::Record& record : update.records) {
      if (!held_.Add(std::move(record), now_ns)) Count(Losses::kNoRoom);
    }
    const bool stuck = !update.done && stage_ == Stage::kSettling && now_ns >= give_up_ns_;
    if (stuck) Count(Losses::kNoAnswer);
    if (stuck || update.done) tracer_.reset();
  }

  const size_t memory_bytes_;
  const int64_t hold_ns_;
  Stage stage_ = Stage::kStarting;
  int64_t give_up_ns_ = 0;
  std::optional<cupti::Tracer> tracer_;  // Absent once nothing more will come.
  cupti::HeldRecords held_;
  std::string refusal_;
  std::string late_refusal_;  // A failure after the window opened, which counts as a loss.
  Losses losses_;
  uint64_t reported_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> StartGpu(const SourceOptions& options) {
  if (options.with_all && cupti::FindMappedCuda().driver.empty()) return absl::UnavailableError("");
  return std::make_unique<GpuSource>(options);
}

}  // namespace profctl::agent
