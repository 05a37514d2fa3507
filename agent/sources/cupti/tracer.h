// One period of tracing. A thread of its own makes every call to CUPTI, because loading it waits
// for the dynamic loader's lock, and any call can wait on a driver that hangs. No Tracer waits
// for that thread. It shares the job's descriptors, as the driver needs, and so reads no file
// itself. Thread-safe.

#ifndef PROFCTL_AGENT_SOURCES_CUPTI_TRACER_H_
#define PROFCTL_AGENT_SOURCES_CUPTI_TRACER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "agent/sources/cupti/record.h"

namespace profctl::agent::cupti {

class Tracer {
 public:
  struct Update {
    std::optional<absl::Status> started;  // Absent while the tracer is starting.
    std::vector<Record> records;          // Records and losses since the last call.
    Losses losses;
    bool done = false;  // Nothing more will come, and CUPTI is free again.
  };

  // Tracing begins once any earlier tracer's thread is done.
  explicit Tracer(size_t memory_bytes);
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  // Does not wait. The thread stops by itself, and discards what is left.
  ~Tracer();

  // Asks the thread to deliver everything up to now, and then to stop.
  void Finish();

  Update TakeUpdate();

  struct Mailbox;

 private:
  std::shared_ptr<Mailbox> mailbox_;
};

// PyTorch's profiler has the first claim on CUPTI. The Python package calls this before that starts
// and after it stops. With `running`, it returns once any tracer has left CUPTI as it found it.
extern "C" [[gnu::visibility("default")]] void profctl_internal_report_torch_profiler(
    bool running) noexcept;

}  // namespace profctl::agent::cupti

#endif  // PROFCTL_AGENT_SOURCES_CUPTI_TRACER_H_
