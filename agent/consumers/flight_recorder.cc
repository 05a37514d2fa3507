#include "agent/consumers/flight_recorder.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "agent/record/this_thread.h"
#include "base/status_macros.h"
#include "trace/chunk/chunk_format.h"

namespace profctl::agent {
namespace {

// How long to wait for the drain, which answers in milliseconds unless the machine is overloaded.
constexpr int64_t kDrainTimeoutNs = 1'000'000'000;

}  // namespace

absl::StatusOr<std::unique_ptr<FlightRecorder>> FlightRecorder::Start(Recorder& recorder,
                                                                      uint32_t categories) {
  ASSIGN_OR_RETURN(std::shared_ptr<Consumer> consumer,
                   recorder.Subscribe({.categories = categories,
                                       .duration_ns = trace::kMaxTimeNs,
                                       .ring = std::make_shared<Ring>(recorder.ring_bytes())}));
  absl::Cleanup stop = [&consumer] { consumer->Stop(); };
  while (!consumer->WaitForStart(kDrainTimeoutNs)) continue;
  if (consumer->end()) return RecorderFailure();
  std::unique_ptr<FlightRecorder> flight(new FlightRecorder(consumer));
  std::move(stop).Cancel();
  return flight;
}

FlightRecorder::FlightRecorder(std::shared_ptr<Consumer> consumer)
    : consumer_(std::move(consumer)) {}

FlightRecorder::~FlightRecorder() {
  // A forked child may have inherited the consumer's mutex locked.
  if (!InForkedChild()) consumer_->Stop();
}

History FlightRecorder::ReadHistory(int64_t last_ns) const {
  return consumer_->options().ring->Read(last_ns, kDrainTimeoutNs);
}

}  // namespace profctl::agent
