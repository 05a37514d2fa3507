// Writes a snapshot to a folder when the process gets a fatal signal or SIGTERM, and then lets it
// die as it would have. The handler wakes a thread that does the writing, and waits for it.

#ifndef PROFCTL_AGENT_DUMP_SIGNAL_DUMP_H_
#define PROFCTL_AGENT_DUMP_SIGNAL_DUMP_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "agent/consumers/flight_recorder.h"
#include "agent/record/clock.h"

namespace profctl::agent {

// Armed for as long as it lives. A process has one at a time.
class SignalDump {
 public:
  // `clock` and `flight` outlive the result. `flight` is null where the flight recorder is off.
  // Makes the folder, and gives the calling thread a stack for signals.
  static absl::StatusOr<std::unique_ptr<SignalDump>> Arm(const std::string& folder,
                                                         const Clock& clock,
                                                         const FlightRecorder* flight);
  ~SignalDump();

 private:
  class Writer;

  explicit SignalDump(std::unique_ptr<Writer> writer);

  std::unique_ptr<Writer> writer_;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_DUMP_SIGNAL_DUMP_H_
