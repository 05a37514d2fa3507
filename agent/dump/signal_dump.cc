#include "agent/dump/signal_dump.h"

namespace profctl::agent {

absl::StatusOr<std::unique_ptr<SignalDump>> SignalDump::Arm(const std::string& /*folder*/,
                                                            const Clock& /*clock*/,
                                                            const FlightRecorder* /*flight*/) {
  return absl::UnimplementedError("not written yet");
}

}  // namespace profctl::agent
