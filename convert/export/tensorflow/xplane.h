// One XPlane in wire form. Every event is given twice, in the same order: to Measure, and after
// Place to Write, which puts it straight where it belongs. Not thread-safe.

#ifndef PROFCTL_CONVERT_EXPORT_TENSORFLOW_XPLANE_H_
#define PROFCTL_CONVERT_EXPORT_TENSORFLOW_XPLANE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "trace/model/event.h"

namespace profctl::trace::xspace {

// Times are picoseconds in 64 bits, which readers add. This is 100 days.
inline constexpr int64_t kMaxOffsetNs = int64_t{100} * 24 * 3600 * 1'000'000'000;

class Plane {
 public:
  struct Line {
    // Events of one depth, and those inside them, that an event still to come may enclose.
    struct Run {
      uint16_t depth;
      uint64_t start;
    };

    std::string head;  // The line's fields other than its events.
    uint64_t event_bytes = 0;
    char* events = nullptr;
    uint64_t written = 0;
    std::vector<Run> runs;
  };

  void SetName(int64_t id, std::string_view name);
  // Call this after the last Measure, and before Place.
  void AddStat(const Arg& stat);

  // These two add what is new, and are followed by Measure or Write. `id` is the line's, unless
  // another has it.
  Line& FindLine(uint64_t track_id, uint32_t id, const std::function<std::string()>& name);
  uint64_t FindName(const Name& name);

  void Measure(Line& line, uint64_t name_id, Kind kind, const Event& event);

  // The size of the plane as a field of an XSpace.
  uint64_t size() const;
  // Roughly its size and this object's memory together, and no less.
  uint64_t footprint() const { return footprint_ + most_remembered_; }

  // Writes all but the events and their tables into size() bytes at `out`, and returns their end.
  char* Place(char* out);
  // Returns false, and writes nothing, if there is no room left for it.
  bool Write(Line& line, uint64_t name_id, Kind kind, const Event& event);
  bool IsWhole() const;

 private:
  struct StatName {
    uint64_t id = 0;
    uint64_t owner = 0;  // The last event that used this key, and how often it did.
    uint64_t uses = 0;
  };

  uint64_t BodySize() const;
  StatName& FindStat(std::string_view key);
  void AppendStat(std::string& out, uint32_t field, const Arg& stat);
  void Remember(std::string_view key);
  void Forget();
  // Leaves the encoded event in event_.
  void Encode(uint64_t name_id, Kind kind, const Event& event);

  std::string head_;
  std::string stats_;
  std::map<uint64_t, Line> lines_;  // By track id.
  std::set<uint32_t> line_ids_;
  std::map<std::string, uint64_t, std::less<>> names_;  // By a byte for the kind, and the text.
  std::map<std::string, StatName, std::less<>> stat_names_;
  uint64_t remembered_ = 0;  // The memory that the two tables take.
  uint64_t most_remembered_ = 0;
  uint64_t last_name_id_ = 0;
  uint64_t last_stat_id_ = 0;
  std::string new_entries_;  // The entries that both tables gained since the last event.
  uint64_t table_bytes_ = 0;
  char* tables_ = nullptr;
  uint64_t tables_written_ = 0;
  uint64_t footprint_ = 0;
  uint64_t owner_ = 1;

  // Reused from event to event.
  std::string event_;
  std::string stat_;
};

}  // namespace profctl::trace::xspace

#endif  // PROFCTL_CONVERT_EXPORT_TENSORFLOW_XPLANE_H_
