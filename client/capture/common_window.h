// The time in which all workers of a timed capture record. It is planned a little ahead, and opens
// later if a worker is late, as on a busy host. So workers are asked to record for longer than it
// lasts, and are told its end once all have begun. Times are on MonotonicNs. Not thread-safe.

#ifndef PROFCTL_CLIENT_CAPTURE_COMMON_WINDOW_H_
#define PROFCTL_CLIENT_CAPTURE_COMMON_WINDOW_H_

#include <cstddef>
#include <cstdint>

namespace profctl::client {

class CommonWindow {
 public:
  // The window waits for as long as workers keep beginning: for this long after the plan or after
  // the latest to begin, and for kMaxDelayNs in all.
  static constexpr int64_t kPatienceNs = 3'000'000'000;
  static constexpr int64_t kMaxDelayNs = 30'000'000'000;
  // A few workers are awaited for less. If the command is suspended as they begin, that is how much
  // longer they record, and refuse other captures.
  static constexpr size_t kFewWorkers = 8;
  static constexpr int64_t kMaxDelayOfFewNs = 6'000'000'000;

  CommonWindow(int64_t planned_ns, int64_t duration_ns, size_t workers);

  // A worker began to record at `began_ns`. The window moves there if the worker would be late.
  void Join(int64_t began_ns);
  // The wait for the remaining workers counts from `now_ns`.
  void RenewPatience(int64_t now_ns);
  // Whether to stay open past the end for a worker that has yet to begin.
  bool CanWait(int64_t now_ns) const { return now_ns < wait_until_ns_; }
  // The workers are being stopped, so the window moves no more.
  void Close() { closed_ = true; }

  bool closed() const { return closed_; }
  int64_t start_ns() const { return start_ns_; }
  int64_t end_ns() const { return start_ns_ + duration_ns_; }
  // The end if the window waits as long as it can. Workers are asked to record until then.
  int64_t latest_end_ns() const { return latest_start_ns_ + duration_ns_; }
  // How far a worker's own start or end may be from the window's.
  int64_t tolerance_ns() const;

 private:
  const int64_t duration_ns_;
  const int64_t latest_start_ns_;
  int64_t wait_until_ns_;
  int64_t start_ns_;
  bool closed_ = false;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_CAPTURE_COMMON_WINDOW_H_
