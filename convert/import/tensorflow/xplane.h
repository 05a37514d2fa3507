// One plane of an XSpace (xspace.proto), with its tables at hand. Every view is of the plane's own
// bytes. Immutable, so thread-safe.

#ifndef PROFCTL_CONVERT_IMPORT_TENSORFLOW_XPLANE_H_
#define PROFCTL_CONVERT_IMPORT_TENSORFLOW_XPLANE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "convert/import/tensorflow/conversion.h"
#include "trace/model/args.h"

namespace profctl::trace {

// The stats of a plane or an event.
struct XStats {
  // The first with this name. A number may also be written as text.
  std::optional<int64_t> Integer(std::string_view name) const;
  std::optional<std::string_view> Text(std::string_view name) const;

  std::vector<Arg> all;
};

struct XLine {
  int64_t id = 0;
  std::string_view name;
  int64_t timestamp_ns = 0;
  std::string_view bytes;
};

struct XEvent {
  std::optional<std::string_view> name;
  // The offset from its line's timestamp.
  int64_t offset_ps = 0;
  int64_t duration_ps = 0;
  bool aggregated = false;
  XStats stats;
};

class XPlane {
 public:
  static constexpr size_t kMaxNames = 1 << 22;  // Of events, and of stats.
  static constexpr size_t kMaxStats = 1 << 10;  // Of one event.

  // Tells `conversion` of any damage, here and below.
  XPlane(std::string_view bytes, Conversion& conversion);

  int64_t id() const { return id_; }
  std::string_view name() const { return name_; }
  const XStats& stats() const { return stats_; }

  void VisitLines(absl::FunctionRef<void(const XLine&)> visit) const;
  void VisitEvents(const XLine& line, absl::FunctionRef<void(const XEvent&)> visit) const;

  static std::string_view NameOf(std::string_view bytes);

 private:
  struct EventType {
    std::string_view name;
    std::string_view with_stats;  // The whole XEventMetadata, if it has any.
  };

  void AddEventType(std::string_view entry);
  void AddStat(std::string_view bytes, XStats& stats) const;
  bool ReadEvent(std::string_view bytes, XEvent& event) const;

  const std::string_view bytes_;
  Conversion& conversion_;
  int64_t id_ = 0;
  std::string_view name_;
  XStats stats_;
  absl::flat_hash_map<uint64_t, EventType> event_types_;
  absl::flat_hash_map<uint64_t, std::string_view> stat_names_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_TENSORFLOW_XPLANE_H_
