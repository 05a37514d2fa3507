// The participant for TensorFlow's or JAX's own profiler server. Such a server is silent while it
// records, and then delivers everything at once. Not thread-safe.

#ifndef PROFCTL_CLIENT_CAPTURE_STOCK_SERVER_H_
#define PROFCTL_CLIENT_CAPTURE_STOCK_SERVER_H_

#include <atomic>
#include <cstdint>
#include <future>
#include <memory>
#include <optional>
#include <string>

#include "client/capture/participant.h"
#include "client/capture/shared_folder.h"
#include "client/capture/stock_trace.h"
#include "client/transport/connection.h"

namespace profctl::client {

class StockServer final : public Participant {
 public:
  // Begins with an empty trial capture, which shows whether the server can deliver. The mode must
  // be Mode::kLive, and `folder` must outlive this.
  StockServer(CaptureContext& context, uint32_t index, rpc::Address address,
              const SharedFolder& folder);
  ~StockServer() override { cancelled_ = true; }

  // It is ready after the trial.
  bool ready() const override { return stage_ != Stage::kTrying; }
  void Start(int64_t start_ns) override;
  void Stop(int64_t now_ns) override;
  void Advance(int64_t now_ns, bool data_due) override;
  void ResetSilence(int64_t now_ns) override { heard_ns_ = now_ns; }
  void End(const Failure& failure) override;
  // Leaves the window as it is unless the trace has all of the common steps.
  void KeepCommonSteps() override;
  bool recording() const override { return stage_ == Stage::kRecording; }
  bool delivered() const override { return stage_ >= Stage::kDelivered; }
  bool done() const override { return stage_ == Stage::kDone; }
  uint64_t events() const override { return trace_.events; }

 private:
  enum class Stage : uint8_t {
    kTrying,
    kReady,
    kRecording,
    kDelivered,
    kConverting,
    kWriting,
    kDone,
  };

  std::string FileName(bool trial) const;
  std::string MakeRequest(bool trial) const;
  Failure Explain(const absl::Status& error) const;
  Failure CannotDeliver(std::string_view evidence) const;
  void TakeTrial(absl::StatusOr<absl::Cord> reply);
  void Send();
  void CheckSilence(int64_t now_ns);
  void Convert();
  void TakeTrace(absl::StatusOr<StockTrace> trace);
  // Writes the pings that place the trace on the timeline, and returns a note on their accuracy.
  std::string PlaceClock();
  void WriteChunks();

  const rpc::Address address_;
  const SharedFolder& folder_;
  std::unique_ptr<Connection> connection_;
  Stage stage_ = Stage::kTrying;

  std::optional<int64_t> start_ns_;
  int64_t due_ns_ = 0;  // When the reply to Profile is due.
  int64_t heard_ns_ = 0;
  bool checking_health_ = false;
  bool stopping_ = false;
  int64_t sent_ns_ = 0;
  int64_t sent_wall_ns_ = 0;
  int64_t received_ns_ = 0;

  absl::Cord reply_;
  StockTrace trace_;
  size_t chunks_written_ = 0;
  std::atomic<bool> cancelled_ = false;
  // This is the last member because its destructor waits for the thread, which reads `cancelled_`.
  std::future<absl::StatusOr<StockTrace>> conversion_;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_CAPTURE_STOCK_SERVER_H_
