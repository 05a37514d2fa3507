// Holds records back for a moment, because buffers come in any order and a span comes after those
// inside it. It joins the halves of NVTX ranges. Not thread-safe.

#ifndef PROFCTL_AGENT_SOURCES_CUPTI_HELD_RECORDS_H_
#define PROFCTL_AGENT_SOURCES_CUPTI_HELD_RECORDS_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "agent/sources/cupti/graph_launches.h"
#include "agent/sources/cupti/record.h"
#include "agent/sources/source.h"
#include "base/hash_table.h"

namespace profctl::agent::cupti {

class HeldRecords {
 public:
  // Once it holds more than `limit_bytes`, it releases records without waiting.
  explicit HeldRecords(size_t limit_bytes) : limit_bytes_(limit_bytes) {}

  // Returns false if the record starts a range, and there is no room to keep it.
  [[nodiscard]] bool Add(Record record, int64_t now_ns);

  // Passes the records that have waited long enough to `sink`.
  void Release(int64_t now_ns, SourceSink& sink);

  // Passes everything to `sink`. Open ranges end now.
  void ReleaseAll(int64_t now_ns, SourceSink& sink);

 private:
  struct Held {
    Record record;
    int64_t due_ns;
  };

  bool AddHalf(Record half, int64_t now_ns);
  void Hold(Record record, int64_t now_ns);
  // Passes on the first `count` records of `held`, which are all of one track.
  void Emit(std::vector<Held>& held, size_t count, SourceSink& sink);
  void EmitAll(SourceSink& sink);

  const size_t limit_bytes_;
  size_t bytes_ = 0;
  size_t half_bytes_ = 0;
  int64_t next_release_ns_ = 0;
  GraphLaunches graph_launches_;
  HashMap<uint64_t, std::vector<Held>> tracks_;  // By their ids.
  HashMap<uint32_t, Record> halves_;             // By their ranges' ids.
};

}  // namespace profctl::agent::cupti

#endif  // PROFCTL_AGENT_SOURCES_CUPTI_HELD_RECORDS_H_
