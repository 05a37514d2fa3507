// One process's part in a capture. WorkerCapture implements it for a profctl agent, and StockServer
// for TensorFlow's or JAX's own profiler server. Whatever goes wrong with one participant ends its
// part and no other's. Times are on MonotonicNs. Not thread-safe.
//
// The coordinator calls Advance often, calls Start once all participants are ready(), and finishes
// the file once all are done().

#ifndef PROFCTL_CLIENT_CAPTURE_PARTICIPANT_H_
#define PROFCTL_CLIENT_CAPTURE_PARTICIPANT_H_

#include <cstdint>
#include <string_view>

#include "client/capture/capture_options.h"
#include "client/capture/common_steps.h"
#include "client/capture/common_window.h"
#include "client/capture/disk_budget.h"
#include "client/transport/event_loop.h"
#include "client/transport/failure.h"
#include "profctl/v1/capture_file.pb.h"
#include "trace/file/capture_writer.h"

namespace profctl::client {

// What the participants of one capture share. It outlives them.
struct CaptureContext {
  const CaptureOptions& options;
  EventLoop& loop;
  trace::CaptureWriter* writer = nullptr;  // Null for Mode::kStart.
  DiskBudget* disk = nullptr;              // The same.
  CommonWindow* window = nullptr;          // Null unless a timed capture has started.
  bool is_large_job = false;
  CommonSteps* steps = nullptr;  // Null unless the capture counts steps.
  // A stock server's trace is being converted. Each takes much memory, so they take turns.
  bool converting = false;
};

class Participant {
 public:
  Participant(const Participant&) = delete;
  Participant& operator=(const Participant&) = delete;
  virtual ~Participant() = default;

  // Whether it has finished preparing, or has failed.
  virtual bool ready() const = 0;
  // The fastest round trip to it, or 0 if that is not measured.
  virtual int64_t round_trip_ns() const { return 0; }

  // Does what the capture's mode asks for. A recording begins at `start_ns`.
  virtual void Start(int64_t start_ns) = 0;
  // Tells it when to end its recording, which it then does even if it is cut off.
  virtual void Shorten(int64_t /*end_ns*/) {}
  // Asks it to end its recording early.
  virtual void Stop(int64_t now_ns) = 0;
  // Does the work that is due, and gives up if an answer is long overdue. `data_due` says that the
  // capture is waiting for data.
  virtual void Advance(int64_t now_ns, bool data_due) = 0;
  // The time so far does not count as silence, as when this process was paused.
  virtual void ResetSilence(int64_t now_ns) = 0;
  // Ends its part now. If it has not delivered everything, `failure` becomes its status.
  virtual void End(const Failure& failure) = 0;
  // Leaves out of its window in the file what it recorded long after the common one.
  virtual void KeepCommonWindow() {}
  // Narrows its window in the file to the steps that all workers have.
  virtual void KeepCommonSteps() = 0;

  virtual bool recording() const = 0;
  // Whether the capture needs nothing more from the network for it.
  virtual bool delivered() const = 0;
  virtual bool done() const = 0;
  virtual uint64_t events() const = 0;
  // Something to tell the user that is not a loss in this capture, or empty.
  virtual std::string_view warning() const { return {}; }

  uint32_t index() const { return index_; }
  // All that has been written about it, merged.
  const v1::WorkerRecord& record() const { return record_; }
  bool recorded() const { return record_.has_start_ns(); }

 protected:
  // `index` is its number in the file.
  Participant(CaptureContext& context, uint32_t index) : context_(context), index_(index) {}

  CaptureContext& context() const { return context_; }
  const CaptureOptions& options() const { return context_.options; }

  // Adds `update` to the record, and to the file if there is one.
  void Write(const v1::WorkerRecord& update);

 private:
  CaptureContext& context_;
  const uint32_t index_;
  v1::WorkerRecord record_;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_CAPTURE_PARTICIPANT_H_
