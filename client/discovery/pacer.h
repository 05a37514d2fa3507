// Bounds the attempts to connect that are under way. A burst would use up descriptors, and keep
// this process so busy that healthy workers time out. Not thread-safe.
//
//   if (pacer.HasRoom(now_ns)) slot.emplace(pacer, now_ns);  // Reset it when the attempt ends.

#ifndef PROFCTL_CLIENT_DISCOVERY_PACER_H_
#define PROFCTL_CLIENT_DISCOVERY_PACER_H_

#include <cstddef>
#include <cstdint>
#include <map>

namespace profctl::client {

// An attempt that has taken this long is only waiting, and no longer holds up others.
inline constexpr int64_t kSlowAttemptNs = 500'000'000;

class Pacer {
 public:
  // One attempt. The pacer must outlive it.
  class Slot {
   public:
    Slot(Pacer& pacer, int64_t now_ns);
    Slot(const Slot&) = delete;
    Slot& operator=(const Slot&) = delete;
    ~Slot();

   private:
    Pacer& pacer_;
    const uint64_t id_;
  };

  // Reads the limit on descriptors.
  Pacer();

  bool HasRoom(int64_t now_ns);

 private:
  const size_t max_open_;
  size_t open_ = 0;
  uint64_t next_id_ = 0;
  std::map<uint64_t, int64_t> fresh_;  // When each attempt began, until it is slow.
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_PACER_H_
