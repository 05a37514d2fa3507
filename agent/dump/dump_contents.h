// Writes the contents of a dump: a full snapshot where possible, and otherwise only the ring.

#ifndef PROFCTL_AGENT_DUMP_DUMP_CONTENTS_H_
#define PROFCTL_AGENT_DUMP_DUMP_CONTENTS_H_

#include <array>
#include <atomic>
#include <memory>
#include <string>

#include "agent/consumers/flight_recorder.h"
#include "agent/dump/dump_file.h"
#include "agent/dump/signal_chain.h"
#include "agent/record/clock.h"

namespace profctl::v1 {
class FileHeader;
class WorkerRecord;
}  // namespace profctl::v1

namespace profctl::agent {

// Allocates and takes the agent's locks, so it is not safe in a signal handler.
void WriteSnapshot(const Clock& clock, const FlightRecorder* flight, const CaughtSignal& caught,
                   DumpFile& file);

// The fallback that writes only the ring. It allocates everything in advance, so that it can run in
// a signal handler.
class BareDump {
 public:
  BareDump(const std::string& folder, const Clock& clock, const FlightRecorder* flight);
  ~BareDump();

  // Reads the worker's identity again. Only one thread at a time may call it.
  void Refresh();

  // Safe in a signal handler. Only one thread at a time may call it.
  void Write(int signal);

 private:
  struct WorkerPreamble {
    std::string stem;
    std::string record;
  };

  const Clock& clock_;
  const FlightRecorder* const flight_;
  DumpFile file_;
  const std::unique_ptr<v1::FileHeader> header_;
  const std::unique_ptr<v1::WorkerRecord> ending_;
  std::string bytes_;
  // Refresh fills the one that is not current, unless Write may still be reading it.
  std::array<WorkerPreamble, 2> preambles_;
  std::atomic<size_t> current_ = 0;
  std::atomic<bool> writing_ = false;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_DUMP_DUMP_CONTENTS_H_
