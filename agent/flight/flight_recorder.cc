#include "agent/flight/flight_recorder.h"

#include <utility>

#include "agent/this_thread.h"
#include "trace/chunk_format.h"

namespace profctl::agent {
namespace {

// For the drain, which takes milliseconds unless the machine is overloaded.
constexpr int64_t kPatienceNs = 1'000'000'000;

}  // namespace

absl::StatusOr<std::unique_ptr<FlightRecorder>> FlightRecorder::Start(Recorder& recorder,
                                                                      uint32_t categories) {
  absl::StatusOr<std::shared_ptr<Consumer>> consumer =
      recorder.Subscribe({.categories = categories,
                          .duration_ns = trace::kMaxTimeNs,
                          .ring = std::make_shared<Ring>(recorder.ring_bytes())});
  if (!consumer.ok()) return consumer.status();
  while (!(*consumer)->WaitForStart(kPatienceNs)) continue;
  return std::unique_ptr<FlightRecorder>(new FlightRecorder(*std::move(consumer)));
}

FlightRecorder::FlightRecorder(std::shared_ptr<Consumer> consumer)
    : consumer_(std::move(consumer)) {}

FlightRecorder::~FlightRecorder() {
  // A forked child may have inherited the consumer's mutex locked.
  if (!InForkedChild()) consumer_->Stop();
}

Past FlightRecorder::Recall(int64_t last_ns) const {
  return consumer_->options().ring->Read(last_ns, kPatienceNs);
}

}  // namespace profctl::agent
