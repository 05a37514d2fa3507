// The buffers that CUPTI writes records into. Its callbacks take no argument of ours and cannot be
// withdrawn, so this state lasts as long as the process. Thread-safe: CUPTI calls from any thread,
// the job's included. It never calls CUPTI with its lock held.

#ifndef PROFCTL_AGENT_SOURCES_CUPTI_BUFFERS_H_
#define PROFCTL_AGENT_SOURCES_CUPTI_BUFFERS_H_

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <memory>
#include <optional>

#include "agent/sources/cupti/library.h"
#include "base/hash_table.h"
#include "base/mutex.h"

namespace profctl::agent::cupti {

class Buffers {
 public:
  struct Full {
    std::unique_ptr<uint8_t, decltype(&std::free)> bytes{nullptr, std::free};
    size_t size = 0;
    size_t valid_bytes = 0;
    int64_t issued_ns = 0;
  };

  static Buffers& Get();

  // Registers the callbacks with CUPTI. Records are discarded until Open.
  CUptiResult Register(const Library& library) ABSL_LOCKS_EXCLUDED(mutex_);

  // Starts keeping records. Outstanding and full buffers together take at most `limit_bytes`.
  void Open(size_t limit_bytes) ABSL_LOCKS_EXCLUDED(mutex_);
  void Close() ABSL_LOCKS_EXCLUDED(mutex_);

  // Returns the oldest full buffer, if any.
  std::optional<Full> TakeFull() ABSL_LOCKS_EXCLUDED(mutex_);

  // Counts the buffers that were issued between Open and `ns`, and that CUPTI has not returned.
  size_t OutstandingBefore(int64_t ns) const ABSL_LOCKS_EXCLUDED(mutex_);

  // Whether more than half of the limit is in use.
  bool Crowded() const ABSL_LOCKS_EXCLUDED(mutex_);

  // Returns how many records were discarded since the last call.
  uint64_t TakeDiscarded() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Issued {
    size_t size;
    int64_t issued_ns;
    bool counted;  // It counts against the limit.
    bool spare;    // It was issued only because this CUPTI cannot be refused a buffer.
  };

  static void Request(uint8_t** buffer, size_t* size, size_t* max_records) noexcept;
  static void Complete(CUcontext context, uint32_t stream, uint8_t* buffer, size_t size,
                       size_t valid_bytes) noexcept;
  void Issue(uint8_t*& buffer, size_t& size) ABSL_LOCKS_EXCLUDED(mutex_);
  void TakeBack(uint8_t* buffer, size_t valid_bytes) ABSL_LOCKS_EXCLUDED(mutex_);

  const Library* library_ = nullptr;  // Set once, before CUPTI has the callbacks.
  mutable Mutex mutex_;
  size_t limit_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t used_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t discarded_ ABSL_GUARDED_BY(mutex_) = 0;
  HashMap<uint8_t*, Issued> outstanding_ ABSL_GUARDED_BY(mutex_);
  std::deque<Full> full_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace profctl::agent::cupti

#endif  // PROFCTL_AGENT_SOURCES_CUPTI_BUFFERS_H_
