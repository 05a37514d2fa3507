// One worker's part in a capture: its clock pings and its stream, written to the file as they
// come. Whatever goes wrong here ends this worker's part and no other's. Not thread-safe.

#ifndef PROFCTL_CLIENT_WORKER_CAPTURE_H_
#define PROFCTL_CLIENT_WORKER_CAPTURE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "client/common_steps.h"
#include "client/discovery.h"
#include "profctl/v1/capture_file.pb.h"
#include "trace/capture_writer.h"

namespace profctl::client {

// Times are on trace::MonotonicNs.
class WorkerCapture {
 public:
  // `writer` is null where there is no file, and `steps` for a timed capture.
  WorkerCapture(uint32_t index, Contact contact, const Targets& targets,
                trace::CaptureWriter* writer, CommonSteps* steps);
  WorkerCapture(const WorkerCapture&) = delete;
  WorkerCapture& operator=(const WorkerCapture&) = delete;

  // Pings come in rounds: one before the capture, one a second during it, and one after.
  bool WantsRound(int64_t now_ns) const;
  void StartRound();
  bool in_round() const { return round_start_ns_.has_value(); }

  // Whether the first round is over, and if so its fastest round trip.
  bool ready() const { return stage_ != Stage::kMeasuring; }
  int64_t round_trip_ns() const { return round_trip_ns_; }

  // One of these four follows. The first two ask the worker to record from `start_ns`.
  void Profile(v1::ProfileRequest request, int64_t start_ns);
  void StartHeld(v1::ProfileRequest request, int64_t start_ns);
  void Dump();
  void Snapshot(int64_t last_ns, bool needs_past);

  // StartHeld took the place of a capture that had not been dumped.
  bool replaced() const { return replaced_; }

  // Asks it to end early, as soon as it can be told.
  void Stop();

  // Gives the worker up if it owes an answer and has been silent too long. `data_due` says that
  // the capture cannot go on without more from it.
  void CheckSilence(int64_t now_ns, bool data_due);
  // Does not count the time until now as silence.
  void Excuse(int64_t now_ns) { heard_ns_ = now_ns; }

  // Ends its part now. If it had not delivered everything, `failure` becomes its status.
  void End(const Failure& failure);

  bool done() const { return stage_ == Stage::kDone; }
  bool recorded() const { return record_.has_start_ns(); }
  uint64_t events() const { return events_; }
  // All that has been written about it, merged.
  const v1::WorkerRecord& record() const { return record_; }

  // Narrows its window to the common steps.
  void KeepOnly(const CommonSteps::Window& window);

 private:
  enum class Stage : uint8_t { kMeasuring, kReady, kStreaming, kLastRound, kDone };

  void Write(const v1::WorkerRecord& update);
  void SetStatus(const Failure& failure);
  void TakePing(std::optional<trace::Ping> ping);
  void EndRound();
  void Take(const v1::ProfileResponse& response);
  bool BeginStreaming(int64_t start_ns);
  void SendStop();
  void TakeStart(const v1::CaptureStarted& started);
  void TakeThreads(const v1::Threads& threads);
  void TakeEnd(const v1::CaptureEnded& ended);
  void TakeClose(const absl::Status& status);

  const uint32_t index_;
  const rpc::Address address_;
  const Targets& targets_;
  trace::CaptureWriter* const writer_;
  CommonSteps* const steps_;
  std::unique_ptr<Connection> connection_;
  Stage stage_ = Stage::kMeasuring;
  v1::WorkerRecord record_;
  int64_t heard_ns_;

  std::optional<int64_t> round_start_ns_;
  std::vector<trace::Ping> round_;
  int64_t next_round_ns_ = 0;
  bool can_ping_ = true;
  int64_t offset_ns_ = 0;
  int64_t round_trip_ns_ = 0;

  std::vector<trace::Ping> first_round_;
  bool replaced_ = false;
  bool needs_past_ = false;
  std::optional<int64_t> planned_start_ns_;  // On the worker's clock.
  int64_t allowed_delay_ns_ = 0;
  std::optional<uint64_t> capture_id_;
  bool stopping_ = false;
  uint64_t events_ = 0;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_WORKER_CAPTURE_H_
