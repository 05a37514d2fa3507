// One worker's part in a capture: its clock pings and its stream, written to the file as they
// come. Whatever goes wrong here, and whatever the worker sends, ends this worker's part and no
// other's. Not thread-safe.

#ifndef PROFCTL_CLIENT_CAPTURE_WORKER_CAPTURE_H_
#define PROFCTL_CLIENT_CAPTURE_WORKER_CAPTURE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "client/capture/common_steps.h"
#include "client/capture/send_limit.h"
#include "client/discovery/discovery.h"
#include "profctl/v1/capture_file.pb.h"
#include "trace/file/capture_writer.h"

namespace profctl::client {

// With fewer pings in a round, one delayed packet could decide it.
inline constexpr size_t kMinRoundPings = 4;
inline constexpr int64_t kMinRoundIntervalNs = 1'000'000'000;

// Times are on MonotonicNs.
class WorkerCapture {
 public:
  // `writer` is null where there is no file, and `steps` for a timed capture.
  WorkerCapture(uint32_t index, Contact contact, const Targets& targets, EventLoop& loop,
                trace::CaptureWriter* writer, CommonSteps* steps, SendLimit send_limit);
  WorkerCapture(const WorkerCapture&) = delete;
  WorkerCapture& operator=(const WorkerCapture&) = delete;

  uint32_t index() const { return index_; }

  // Pings come in rounds: one before the capture, some during it, and one after. The end of a round
  // wakes the loop, and the next is due `interval_ns` later.
  bool WantsRound(int64_t now_ns) const;
  void StartRound(size_t pings, int64_t interval_ns);
  bool in_round() const { return pinged_ns_.has_value(); }
  // When the round's latest ping was sent.
  int64_t pinged_ns() const { return pinged_ns_.value_or(0); }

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
  void Stop(int64_t now_ns);

  // Gives the worker up if it owes an answer and has been silent too long. `data_due` says that
  // the capture cannot go on without more from it.
  void CheckSilence(int64_t now_ns, bool data_due);
  // Does not count the time until now as silence.
  void Excuse(int64_t now_ns) { heard_ns_ = std::max(heard_ns_, now_ns); }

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
  void CutOff(std::string_view cause);
  // Whether the worker's clock can have shown this at some time from `from_ns` until now.
  bool CouldShow(int64_t worker_ns, int64_t from_ns) const;
  void SendPing();
  void TakePing(std::optional<trace::Ping> ping);
  void EndRound();
  bool BeginStreaming(int64_t start_ns);
  void SendStop();
  void Take(const v1::ProfileResponse& response);
  // These fail where the worker is to be cut off.
  absl::Status TakeContent(const v1::ProfileResponse& response);
  absl::Status TakeStart(const v1::CaptureStarted& started);
  absl::Status TakeChunk(std::string_view chunk);
  absl::Status TakeEnd(const v1::CaptureEnded& ended);
  void TakeThreads(const v1::Threads& threads);
  void TakeClose(const absl::Status& status);

  const uint32_t index_;
  const rpc::Address address_;
  const Targets& targets_;
  EventLoop& loop_;
  trace::CaptureWriter* const writer_;
  CommonSteps* const steps_;
  SendLimit send_limit_;
  std::unique_ptr<Connection> connection_;
  Stage stage_ = Stage::kMeasuring;
  v1::WorkerRecord record_;
  int64_t heard_ns_;

  std::optional<int64_t> pinged_ns_;
  std::optional<trace::Ping> first_ping_;
  size_t round_pings_ = 0;
  int64_t interval_ns_ = 0;
  std::vector<trace::Ping> round_;
  int64_t next_round_ns_ = 0;
  bool can_ping_ = true;
  int64_t offset_ns_ = 0;
  int64_t round_trip_ns_ = 0;

  std::vector<trace::Ping> first_round_;
  bool replaced_ = false;
  bool needs_past_ = false;
  int64_t earliest_start_ns_ = 0;
  // These three on the worker's clock.
  std::optional<int64_t> planned_start_ns_;
  int64_t planned_end_ns_ = 0;
  int64_t last_chunk_ns_ = 0;
  int64_t overrun_ns_ = 0;  // How long it has recorded past the end.
  int64_t allowed_delay_ns_ = 0;
  std::optional<uint64_t> capture_id_;
  bool stopping_ = false;
  uint64_t events_ = 0;
  size_t thread_bytes_ = 0;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_CAPTURE_WORKER_CAPTURE_H_
