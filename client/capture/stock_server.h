// The part in a capture of one of TensorFlow's or JAX's own profiler servers. Such a server is
// silent while it records, and then delivers everything at once. Whatever goes wrong here ends this
// server's part and no other's. Not thread-safe.

#ifndef PROFCTL_CLIENT_CAPTURE_STOCK_SERVER_H_
#define PROFCTL_CLIENT_CAPTURE_STOCK_SERVER_H_

#include <atomic>
#include <cstdint>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "client/capture/capture_options.h"
#include "client/capture/shared_folder.h"
#include "client/capture/stock_trace.h"
#include "client/discovery/discovery.h"
#include "profctl/v1/capture_file.pb.h"
#include "trace/file/capture_writer.h"

namespace profctl::client {

// Times are on MonotonicNs.
class StockServer {
 public:
  // Begins with an empty trial capture, which shows whether the server can deliver.
  StockServer(uint32_t index, rpc::Address address, const CaptureOptions& options, EventLoop& loop,
              const SharedFolder& folder, trace::CaptureWriter& writer);
  StockServer(const StockServer&) = delete;
  StockServer& operator=(const StockServer&) = delete;
  ~StockServer() { cancelled_ = true; }

  // Whether the trial is over.
  bool ready() const { return stage_ != Stage::kTrying; }
  // Has it record from `start_ns`.
  void Profile(int64_t start_ns);
  // Has it end early.
  void Stop();

  // Call this often. What it has delivered is converted only once `may_convert`.
  void Advance(int64_t now_ns, bool may_convert);
  // Does not count the time until now as silence.
  void Excuse(int64_t now_ns) { heard_ns_ = now_ns; }

  // Ends its part now. If it had not delivered everything, `failure` becomes its status.
  void End(const Failure& failure);

  bool recording() const { return stage_ == Stage::kRecording; }
  bool delivered() const { return stage_ >= Stage::kDelivered; }
  bool converting() const { return stage_ == Stage::kConverting; }
  bool done() const { return stage_ == Stage::kDone; }
  bool recorded() const { return record_.has_start_ns(); }
  uint64_t events() const { return trace_.events; }
  // All that has been written about it, merged.
  const v1::WorkerRecord& record() const { return record_; }

  // Narrows its window to these steps, if it has them all.
  void KeepOnly(std::span<const int64_t> steps);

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

  void Write(const v1::WorkerRecord& update);
  std::string FileName(bool trial) const;
  std::string MakeRequest(bool trial) const;
  Failure Explain(const absl::Status& error) const;
  Failure CannotDeliver(std::string_view evidence) const;
  void TakeTrial(absl::StatusOr<absl::Cord> reply);
  void Send();
  void CheckSilence(int64_t now_ns);
  void Convert();
  void TakeTrace(absl::StatusOr<StockTrace> trace);
  // Writes its pings, and returns what to say about them.
  std::string PlaceClock();
  void WriteChunks();

  const uint32_t index_;
  const rpc::Address address_;
  const CaptureOptions& options_;
  const SharedFolder& folder_;
  trace::CaptureWriter& writer_;
  std::unique_ptr<Connection> connection_;
  Stage stage_ = Stage::kTrying;
  v1::WorkerRecord record_;

  std::optional<int64_t> start_ns_;
  int64_t due_ns_ = 0;  // From then on it owes an answer.
  int64_t heard_ns_ = 0;
  bool greeting_ = false;
  bool stopping_ = false;
  int64_t sent_ns_ = 0;
  int64_t sent_wall_ns_ = 0;
  int64_t received_ns_ = 0;

  absl::Cord reply_;
  StockTrace trace_;
  size_t chunks_written_ = 0;
  std::atomic<bool> cancelled_ = false;
  std::future<absl::StatusOr<StockTrace>> conversion_;  // Last, since its end waits for the thread.
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_CAPTURE_STOCK_SERVER_H_
