// One perf event on one thread, and the ring that the kernel writes its records to. The mapping
// keeps the event alive, so a ring takes none of the job's descriptors, and a forked child inherits
// nothing of it.
//
//   absl::StatusOr<PerfRing> ring = PerfRing::Open(attributes, tid, 16 << 10);
//   ring->Read([](const perf_event_header& header, std::string_view body) { ... });
//
// Not thread-safe.

#ifndef PROFCTL_AGENT_OS_PERF_RING_H_
#define PROFCTL_AGENT_OS_PERF_RING_H_

#include <linux/perf_event.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace profctl::agent {

inline constexpr size_t kPageBytes = 4096;

// The attributes that all of the agent's events share: records carry a time, and no privilege is
// needed.
perf_event_attr SoftwareEvent(uint64_t config);

class PerfRing {
 public:
  using Visitor = absl::FunctionRef<void(const perf_event_header&, std::string_view body)>;

  // `bytes` is a power of two, and at least a page. Tid 0 is the caller. NotFound if the thread has
  // ended. If `epoll` is given, it gets an event with the tid as its data at each of the ring's
  // wake-ups, for as long as the ring lasts.
  static absl::StatusOr<PerfRing> Open(const perf_event_attr& attributes, uint32_t tid,
                                       size_t bytes, int epoll = -1);

  // The locked memory that a ring of `bytes` takes.
  static size_t Cost(size_t bytes) { return bytes == 0 ? 0 : bytes + kPageBytes; }

  PerfRing() = default;
  PerfRing(PerfRing&& other) noexcept { *this = std::move(other); }
  PerfRing& operator=(PerfRing&& other) noexcept {
    std::swap(page_, other.page_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~PerfRing();

  // 0 if the ring is not open.
  size_t bytes() const { return bytes_; }

  // Visits the records written since the last call, and frees their space. Returns the ring's peak
  // fill in bytes since then.
  size_t Read(Visitor visit);

 private:
  perf_event_mmap_page* page_ = nullptr;
  size_t bytes_ = 0;
};

// Takes a word off the front of a record's body. 0 past its end.
inline uint64_t TakeField(std::string_view& body) {
  uint64_t field = 0;
  if (body.size() < sizeof field) return 0;
  std::memcpy(&field, body.data(), sizeof field);
  body.remove_prefix(sizeof field);
  return field;
}

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_OS_PERF_RING_H_
