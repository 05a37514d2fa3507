// What is kept of CUPTI's records, and the count of those that are lost. Plain values.

#ifndef PROFCTL_AGENT_SOURCES_CUPTI_RECORD_H_
#define PROFCTL_AGENT_SOURCES_CUPTI_RECORD_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "trace/model/event.h"

namespace profctl::agent::cupti {

// Times are on MonotonicNs.
struct Record {
  // An NVTX range comes in two halves.
  enum class Part : uint8_t { kWhole, kStart, kEnd };

  size_t Footprint() const { return sizeof(Record) + own_name_bytes; }

  trace::Kind kind = trace::Kind::kGpuKernel;
  Part part = Part::kWhole;
  // Set on work and on graphs' launches where CUPTI may give those wrong correlation ids.
  bool is_suspect = false;
  uint16_t device = 0;
  uint32_t place = 0;  // The stream, or the tid of a call or a range.
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  std::shared_ptr<const std::string> name;  // Null only for the end of a range.
  uint32_t own_name_bytes = 0;  // 0 if an earlier record accounts for the name's memory.
  uint32_t correlation = 0;     // For a range, its id.
  uint32_t graph = 0;
  std::array<int32_t, 3> grid{};
  std::array<int32_t, 3> block{};
  uint64_t bytes = 0;
};

struct Losses {
  enum Cause : uint8_t {
    kByCupti,
    kNoRoom,
    kNoTimes,
    kUnfinished,
    // The rest count whole buffers or failures, each of which lost at least one record.
    kBufferCut,
    kBufferKept,
    kFailedCall,
    kTakenOver,
    kNoMemory,
    kNoAnswer,
    kRestart,
    kLateStart,
    kCauseCount,
  };

  uint64_t total() const;
  void Add(const Losses& other);
  // Describes the losses for the source's note. Empty if there are none.
  std::string Describe() const;

  std::array<uint64_t, kCauseCount> counts{};
};

}  // namespace profctl::agent::cupti

#endif  // PROFCTL_AGENT_SOURCES_CUPTI_RECORD_H_
