// The participant for a profctl agent. It pings the agent's clock and checks its stream, and writes
// both to the file as they come. Not thread-safe.

#ifndef PROFCTL_CLIENT_CAPTURE_WORKER_CAPTURE_H_
#define PROFCTL_CLIENT_CAPTURE_WORKER_CAPTURE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "client/capture/participant.h"
#include "client/capture/send_limit.h"
#include "client/capture/worker_clock.h"
#include "client/discovery/contact.h"

namespace profctl::client {

inline constexpr int64_t kMinRoundIntervalNs = 1'000'000'000;

class PingPacer;

class WorkerCapture final : public Participant {
 public:
  // A contact that has failed is recorded as such, and is done at once. `pacer` must outlive this.
  WorkerCapture(CaptureContext& context, uint32_t index, Contact contact, PingPacer& pacer,
                SendLimit send_limit);

  // It is ready after the first round of pings.
  bool ready() const override { return stage_ != Stage::kMeasuring; }
  int64_t round_trip_ns() const override { return clock_.round_trip_ns(); }
  void Start(int64_t start_ns) override;
  void Shorten(int64_t end_ns) override;
  void Stop(int64_t now_ns) override;
  void Advance(int64_t now_ns, bool data_due) override;
  void ResetSilence(int64_t now_ns) override { heard_ns_ = std::max(heard_ns_, now_ns); }
  void End(const Failure& failure) override;
  void KeepCommonWindow() override;
  void KeepCommonSteps() override;
  bool recording() const override { return recorded() && !done(); }
  bool delivered() const override { return done(); }
  bool done() const override { return stage_ == Stage::kDone; }
  uint64_t events() const override { return events_; }
  std::string_view warning() const override;

  // These are for PingPacer. Pings come in rounds: one before the capture, some during it, and one
  // after. The end of a round wakes the loop, and the next is due `interval_ns` later.
  bool WantsRound(int64_t now_ns) const;
  void StartRound(size_t pings, int64_t interval_ns);
  bool in_round() const { return pinged_ns_.has_value(); }
  // When the round's latest ping was sent.
  int64_t pinged_ns() const { return pinged_ns_.value_or(0); }

 private:
  enum class Stage : uint8_t { kMeasuring, kReady, kStreaming, kLastRound, kDone };

  void SetStatus(const Failure& failure);
  void CutOff(std::string_view cause);
  void CheckSilence(int64_t now_ns, bool data_due);
  void SendPing();
  void TakePing(std::optional<trace::Ping> ping);
  void EndRound();
  void BeginStreaming(int64_t start_ns);
  // Start calls one of these four, according to the mode.
  void Profile(int64_t start_ns);
  void StartHeld(int64_t start_ns);
  void Dump();
  void Snapshot();
  void SendStop();
  void Take(const v1::ProfileResponse& response);
  // An error from one of these four means that the worker must be cut off.
  absl::Status TakeContent(const v1::ProfileResponse& response);
  absl::Status TakeStart(const v1::CaptureStarted& started);
  absl::Status TakeChunk(std::string_view chunk);
  absl::Status TakeEnd(const v1::CaptureEnded& ended);
  // The status of a worker that has delivered everything up to this end.
  Failure StatusAt(const v1::CaptureEnded& ended) const;
  // How far its end may be from that of the common window, which must exist.
  int64_t EndToleranceNs() const;
  void TakeThreads(const v1::Threads& threads);
  void TakeClose(const absl::Status& status);

  const rpc::Address address_;
  PingPacer& pacer_;
  SendLimit send_limit_;
  std::unique_ptr<Connection> connection_;
  Stage stage_ = Stage::kMeasuring;
  int64_t heard_ns_;

  WorkerClock clock_;
  std::optional<int64_t> pinged_ns_;
  size_t round_pings_ = 0;
  int64_t interval_ns_ = 0;
  int64_t next_round_ns_ = 0;
  bool can_ping_ = true;

  bool replaced_ = false;  // StartHeld took the place of a capture that had not been dumped.
  int64_t earliest_start_ns_ = 0;
  // The next three times are on the worker's clock.
  std::optional<int64_t> planned_start_ns_;
  int64_t planned_end_ns_ = 0;
  int64_t last_chunk_ns_ = 0;
  int64_t overrun_ns_ = 0;  // How long it has recorded past the end.
  std::optional<uint64_t> capture_id_;
  bool stopping_ = false;
  uint64_t events_ = 0;
  size_t thread_bytes_ = 0;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_CAPTURE_WORKER_CAPTURE_H_
