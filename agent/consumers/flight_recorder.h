// Records all the time into a ring, for as long as it lives. Thread-safe.
//
//   auto flight = FlightRecorder::Start(recorder, categories);
//   History history = (*flight)->ReadHistory(10'000'000'000);
//   for (std::string chunk; history.Next(chunk);) Send(chunk);

#ifndef PROFCTL_AGENT_CONSUMERS_FLIGHT_RECORDER_H_
#define PROFCTL_AGENT_CONSUMERS_FLIGHT_RECORDER_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "agent/consumers/recorder.h"
#include "agent/consumers/ring.h"

namespace profctl::agent {

class FlightRecorder {
 public:
  // Returns once it is recording.
  static absl::StatusOr<std::unique_ptr<FlightRecorder>> Start(Recorder& recorder,
                                                               uint32_t categories);
  FlightRecorder(const FlightRecorder&) = delete;
  FlightRecorder& operator=(const FlightRecorder&) = delete;
  ~FlightRecorder();

  // Everything from `last_ns` ago until now that the ring still has. If the drain is stuck, the
  // window ends with the last chunk that it delivered.
  History ReadHistory(int64_t last_ns) const;

  const Ring& ring() const { return *consumer_->options().ring; }
  std::vector<SourceReport> sources() const { return consumer_->sources(); }

 private:
  explicit FlightRecorder(std::shared_ptr<Consumer> consumer);

  const std::shared_ptr<Consumer> consumer_;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_CONSUMERS_FLIGHT_RECORDER_H_
