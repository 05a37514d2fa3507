#include "agent/os/perf_ring.h"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <string>

#include "agent/os/job_threads.h"
#include "agent/os/seccomp_trial.h"

namespace profctl::agent {
namespace {

// Held while a descriptor is open, and across a fork, so that no child inherits one. Its holder
// makes system calls and nothing else, so it cannot deadlock with other fork handlers.
pthread_mutex_t descriptor_mutex = PTHREAD_MUTEX_INITIALIZER;
void LockDescriptor() { pthread_mutex_lock(&descriptor_mutex); }
void UnlockDescriptor() { pthread_mutex_unlock(&descriptor_mutex); }
[[maybe_unused]] const int kForkHandlers =
    pthread_atfork(LockDescriptor, UnlockDescriptor, UnlockDescriptor);

}  // namespace

perf_event_attr SoftwareEvent(uint64_t config) {
  perf_event_attr attributes{};
  attributes.size = sizeof attributes;
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = config;
  attributes.sample_type = PERF_SAMPLE_TIME;
  attributes.sample_id_all = 1;
  attributes.exclude_kernel = 1;
  attributes.exclude_hv = 1;
  attributes.use_clockid = 1;
  attributes.clockid = CLOCK_MONOTONIC_RAW;
  // Most rings have nobody waiting on them, and each wake-up would cost the job an interrupt.
  attributes.watermark = 1;
  attributes.wakeup_watermark = 1U << 30;
  return attributes;
}

absl::StatusOr<PerfRing> PerfRing::Open(const perf_event_attr& attributes, uint32_t tid,
                                        size_t bytes, int epoll) {
  if (const Trial trial = TrySystemCall(SYS_perf_event_open); trial != Trial::kSurvived) {
    return absl::PermissionDeniedError(
        trial == Trial::kKilled
            ? "perf_event_open: a seccomp filter forbids it"
            : "perf_event_open: a seccomp filter might kill for it, see PROFCTL_TRUST_SECCOMP");
  }
  LockDescriptor();
  const int descriptor =
      syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
  void* memory = descriptor < 0 ? MAP_FAILED
                                : mmap(nullptr, Cost(bytes), PROT_READ | PROT_WRITE, MAP_SHARED,
                                       descriptor, 0);
  const int error = errno;
  if (epoll >= 0 && memory != MAP_FAILED) {
    // Edge-triggered, because the event of a thread that has ended is ready for ever.
    epoll_event wanted{.events = EPOLLIN | EPOLLET, .data = {.u32 = tid}};
    epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &wanted);
  }
  if (descriptor >= 0) close(descriptor);
  UnlockDescriptor();
  if (descriptor < 0 && error == ESRCH) return absl::NotFoundError("the thread has ended");
  if (descriptor < 0) return absl::ErrnoToStatus(error, "perf_event_open");
  if (memory == MAP_FAILED) return absl::ErrnoToStatus(error, "locking memory, see ulimit -l");

  PerfRing ring;
  ring.page_ = static_cast<perf_event_mmap_page*>(memory);
  ring.bytes_ = bytes;
  // The id may have passed to another process since the caller learnt it.
  if (tid != 0 && !ReadThreadCpuNs(tid)) {
    return absl::NotFoundError("the thread has ended");
  }
  return ring;
}

PerfRing::~PerfRing() {
  if (page_ != nullptr) munmap(page_, Cost(bytes_));
}

size_t PerfRing::Read(Visitor visit) {
  if (page_ == nullptr) return 0;
  const char* data = reinterpret_cast<const char*>(page_) + kPageBytes;
  const uint64_t head = __atomic_load_n(&page_->data_head, __ATOMIC_ACQUIRE);
  size_t most = 0;
  std::string joined;
  for (uint64_t tail = page_->data_tail; tail < head;) {
    // Records are whole words, so a header never wraps.
    perf_event_header header{};
    std::memcpy(&header, data + (tail % bytes_), sizeof header);
    const size_t size = std::max<size_t>(header.size, sizeof header);
    const size_t start = (tail + sizeof header) % bytes_;
    const size_t body_size = size - sizeof header;
    std::string_view body(data + start, std::min(body_size, bytes_ - start));
    if (body.size() < body_size) body = joined.assign(body).append(data, body_size - body.size());
    visit(header, body);
    // Relaxed: only the distance is used.
    most = std::max<size_t>(most, __atomic_load_n(&page_->data_head, __ATOMIC_RELAXED) - tail);
    tail += size;
    __atomic_store_n(&page_->data_tail, tail, __ATOMIC_RELEASE);
  }
  return most;
}

}  // namespace profctl::agent
