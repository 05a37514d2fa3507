// The state of a stand-in for libcupti. stand_in_cupti.cc is CUPTI's interface as its headers
// describe it, and stand_in_commands.cc is how a test makes records and faults.

#ifndef PROFCTL_TESTS_AGENT_GPU_STAND_IN_H_
#define PROFCTL_TESTS_AGENT_GPU_STAND_IN_H_

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_version.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace profctl::testing {

// A kind that no header knows, and one that ends a walk.
inline constexpr uint32_t kFutureKind = 900;
inline constexpr uint32_t kInvalidKind = CUPTI_ACTIVITY_KIND_INVALID;

struct StandIn {
  struct Buffer {
    uint8_t* bytes = nullptr;
    size_t size = 0;
    size_t used = 0;
  };
  struct Failure {
    int code = 0;
    int after = 0;  // The number of calls that succeed first.
  };

  static StandIn& Get();

  // A record's size in this version, or 0 for an invalid kind.
  size_t SizeOf(uint32_t kind) const;
  uint64_t Now() const;
  void GiveBack(Buffer& buffer);

  // Recursive, since a callback may walk its buffer.
  std::recursive_mutex mutex;
  uint32_t version = CUPTI_API_VERSION;
  bool subscribed = false;
  bool destroyed = false;
  std::set<uint32_t> kinds;
  std::set<uint32_t> silenced;
  CUpti_ActivityThreadIdType thread_ids = CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT;
  CUpti_TimestampCallbackFunc clock = nullptr;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;

  Buffer current;
  std::deque<Buffer> ready;  // Returned at the next flush.
  std::deque<Buffer> held;   // Returned only at a forced flush, as if a kernel were running.
  std::deque<Buffer> kept;   // Never returned by a flush.
  size_t lent_bytes = 0;
  size_t peak_bytes = 0;
  size_t dropped = 0;
  size_t refusals = 0;
  size_t flushes = 0;
  size_t forced_flushes = 0;

  std::map<std::string, Failure> failures;
  std::string hang_in;
  bool hanging = false;
};

// Runs one command, and returns its answer.
std::string Command(const std::string& line);

}  // namespace profctl::testing

#endif  // PROFCTL_TESTS_AGENT_GPU_STAND_IN_H_
