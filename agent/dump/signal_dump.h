// Writes a snapshot to a folder when the process gets a fatal signal or SIGTERM, and then lets it
// die as it would have.

#ifndef PROFCTL_AGENT_DUMP_SIGNAL_DUMP_H_
#define PROFCTL_AGENT_DUMP_SIGNAL_DUMP_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "agent/clock.h"
#include "agent/flight/flight_recorder.h"

namespace profctl::agent {

// Armed for as long as it lives.
class SignalDump {
 public:
  // `clock` and `flight` outlive the result. `flight` is null where the flight recorder is off.
  static absl::StatusOr<std::unique_ptr<SignalDump>> Arm(const std::string& folder,
                                                         const Clock& clock,
                                                         const FlightRecorder* flight);
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_DUMP_SIGNAL_DUMP_H_
