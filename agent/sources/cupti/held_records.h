// Holds records back for a moment, because buffers come in any order and a span comes after those
// inside it. It joins the halves of NVTX ranges. Not thread-safe.

#ifndef PROFCTL_AGENT_SOURCES_CUPTI_HELD_RECORDS_H_
#define PROFCTL_AGENT_SOURCES_CUPTI_HELD_RECORDS_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "agent/sources/cupti/record.h"
#include "agent/sources/source.h"

namespace profctl::agent::gpu {

class HeldRecords {
 public:
  // With more than `limit_bytes` it holds nothing back.
  explicit HeldRecords(size_t limit_bytes) : limit_bytes_(limit_bytes) {}

  // False if it is the start of a range, and there is no room to keep that.
  [[nodiscard]] bool Add(Record record, int64_t now_ns);

  // Hands on what has waited long enough.
  void Release(int64_t now_ns, SourceSink& sink);

  // Hands on everything. Open ranges end now.
  void ReleaseAll(int64_t now_ns, SourceSink& sink);

 private:
  struct Held {
    Record record;
    int64_t due_ns;
  };

  bool AddHalf(Record half, int64_t now_ns);
  void Hold(Record record, int64_t now_ns);
  // The first `count`, which are all of one track.
  void HandOn(std::vector<Held>& held, size_t count, SourceSink& sink);
  void HandOnAll(SourceSink& sink);

  const size_t limit_bytes_;
  size_t bytes_ = 0;
  size_t half_bytes_ = 0;
  int64_t next_release_ns_ = 0;
  absl::flat_hash_map<uint64_t, std::vector<Held>> tracks_;  // By their ids.
  absl::flat_hash_map<uint32_t, Record> halves_;             // By their ranges' ids.
};

}  // namespace profctl::agent::gpu

#endif  // PROFCTL_AGENT_SOURCES_CUPTI_HELD_RECORDS_H_
