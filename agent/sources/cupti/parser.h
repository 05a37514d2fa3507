// Turns the buffers of one capture into records. Not thread-safe.

#ifndef PROFCTL_AGENT_SOURCES_CUPTI_PARSER_H_
#define PROFCTL_AGENT_SOURCES_CUPTI_PARSER_H_

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "agent/sources/cupti/buffers.h"
#include "agent/sources/cupti/library.h"
#include "agent/sources/cupti/record.h"
#include "base/hash_table.h"

namespace profctl::agent::cupti {

struct Parsed {
  std::vector<Record> records;
  size_t bytes = 0;  // The sum of the records' footprints.
  Losses losses;
};

class Parser {
 public:
  // It remembers about `name_bytes` of names.
  Parser(const Library& library, int64_t clock_offset_ns, size_t name_bytes)
      : library_(library), clock_offset_ns_(clock_offset_ns), max_name_bytes_(name_bytes) {}

  // Records that begin after `end_ns` are ignored, and do not count as lost.
  void EndAt(int64_t end_ns) { end_ns_ = end_ns; }

  // Says that the remaining buffers may hold work that is still queued or running.
  void ExpectUnfinished() { forced_ = true; }

  void Parse(const Buffers::Full& buffer, Parsed& out);

  // Call it after the last buffer.
  void CountUnfinished(Losses& losses) const;

 private:
  struct Stream {
    int64_t last_end_ns = 0;
    uint32_t last_correlation = 0;     // The highest of its finished work.
    std::vector<uint32_t> unfinished;  // The correlation ids of unfinished work.
  };

  void ParseOne(const CUpti_Activity& activity, Parsed& out);
  template <typename Activity>
  void AddWork(const Activity& activity, Record record, std::string_view name, Parsed& out);
  void AddCall(const CUpti_ActivityAPI& call, Parsed& out);
  void AddMarker(const CUpti_ActivityMarker2& marker, Parsed& out);
  // Returns false if the times are missing or implausible.
  bool SetTimes(uint64_t start, uint64_t end, Record& record) const;
  void Add(Record record, std::string_view name, Parsed& out);

  const Library& library_;
  const int64_t clock_offset_ns_;
  const size_t max_name_bytes_;
  int64_t end_ns_ = std::numeric_limits<int64_t>::max();
  bool forced_ = false;
  bool past_end_ = false;  // The current buffer has reached records from after the end.
  uint32_t first_late_correlation_ = std::numeric_limits<uint32_t>::max();
  HashMap<std::pair<uint32_t, uint32_t>, Stream> streams_;
  // Call names, keyed by whether the call is the driver's and by its id. Empty for a call that is
  // left out.
  HashMap<std::pair<bool, uint32_t>, std::string> calls_;
  HashMap<std::string, std::shared_ptr<const std::string>> names_;
  size_t name_bytes_ = 0;
};

}  // namespace profctl::agent::cupti

#endif  // PROFCTL_AGENT_SOURCES_CUPTI_PARSER_H_
