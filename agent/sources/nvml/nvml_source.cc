#include "agent/sources/nvml/nvml_source.h"

#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "agent/sources/cupti/mapped_cuda.h"
#include "agent/sources/nvml/poller.h"
#include "base/system_clock.h"

namespace profctl::agent {
namespace nvml {
namespace {

// NVML itself measures a GPU's use at most six times a second.
constexpr int64_t kRoundNs = 250'000'000;
// How often to look for a driver that is loaded later. A look can take some milliseconds.
constexpr int64_t kSearchNs = 5'000'000'000;
// How long a window's end waits to learn whether the process uses CUDA. A server that shuts down
// waits 700 ms in all.
constexpr int64_t kSettleNs = 300'000'000;
// A round that takes longer than this is reported.
constexpr int64_t kSilenceNs = 1'000'000'000;
constexpr char kNoAnswer[] = "the driver does not answer";

class NvmlSource final : public Source {
 public:
  NvmlSource() { Request(MonotonicNs()); }

  void Collect(const SourcePass& pass, SourceSink& sink) override {
    const int64_t now_ns = MonotonicNs();
    if (pass.ending != 0) settle_until_ns_.reset();
    if (round_ != 0) Take(TakePolled(), sink);
    if (round_ == 0 && now_ns - requested_ns_ >= (driver_.empty() ? kSearchNs : kRoundNs)) {
      Request(now_ns);
    }
  }

  // Looks once more, since the job may have begun to use CUDA since the last round.
  bool Settle() override {
    if (uses_cuda_) return true;
    if (!settle_until_ns_) {
      settle_until_ns_ = MonotonicNs() + kSettleNs;
      Request(MonotonicNs());
    }
    if (round_ == 0 || is_checked_) return true;
    // A driver that the job has never initialised answers at once.
    uses_cuda_ = MonotonicNs() >= *settle_until_ns_;
    if (uses_cuda_) error_ = kNoAnswer;
    return uses_cuda_;
  }

  bool applies() const override { return uses_cuda_; }

  std::string method() const override { return has_readings_ ? "nvml" : "none"; }

  std::string note() const override {
    const bool is_silent = round_ != 0 && MonotonicNs() - requested_ns_ >= kSilenceNs;
    if (error_.empty() && !is_silent) return "";
    return absl::StrCat("GPU readings are missing: ", is_silent ? kNoAnswer : error_,
                        "; check that nvidia-smi works there");
  }

  std::string device() const override { return model_; }

 private:
  void Request(int64_t now_ns) {
    if (round_ == 0) requested_ns_ = now_ns;
    if (driver_.empty()) driver_ = cupti::FindMappedCuda().driver;
    if (driver_.empty()) return;
    round_ = RequestRound(driver_);
    is_checked_ = false;
  }

  void Take(const Polled& polled, SourceSink& sink) {
    std::string args;
    for (const Reading& reading : polled.readings) {
      args.clear();
      AppendArg(args, trace::Arg{trace::kValueArg, reading.value});
      sink.AddToProcess(reading.time_ns, {trace::Kind::kGpuCounter, reading.name},
                        trace::Args(args));
    }
    is_checked_ = polled.checked_round >= round_;
    uses_cuda_ |= is_checked_ && polled.uses_cuda;
    model_ = polled.model;
    has_readings_ |= !polled.readings.empty();
    if (polled.finished_round < round_) return;
    round_ = 0;
    if (!polled.status.ok()) error_ = polled.status.message();
  }

  std::string driver_;
  std::string model_;
  uint64_t round_ = 0;  // The round that is awaited, or 0.
  int64_t requested_ns_ = 0;
  std::optional<int64_t> settle_until_ns_;
  bool is_checked_ = false;
  bool uses_cuda_ = false;
  bool has_readings_ = false;
  std::string error_;
};

}  // namespace
}  // namespace nvml

absl::StatusOr<std::unique_ptr<Source>> StartNvml(const SourceOptions& /*options*/) {
  return std::make_unique<nvml::NvmlSource>();
}

}  // namespace profctl::agent
