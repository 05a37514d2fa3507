// Writes a pprof Profile as a stream: each string and function when it is first used, and samples
// as they add up.
//
//   PprofProfile profile(out, "samples", "cpu");
//   const std::string stack = profile.Frame("leaf") + profile.Frame("main");
//   profile.Add(stack, profile.Label("rank", "0"), {.count = 1, .time_ns = 10});
//   profile.Finish(start_wall_ns, duration_ns, comments);
//
// Memory is bounded. So a name or a stack may be written more than once, and pprof adds those up.
// Not thread-safe.

#ifndef PROFCTL_CONVERT_EXPORT_PPROF_PROFILE_H_
#define PROFCTL_CONVERT_EXPORT_PPROF_PROFILE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "convert/export/export_stream.h"
#include "trace/stats/durations.h"

namespace profctl::trace {

struct PprofValues {
  int64_t count = 0;
  int64_t time_ns = 0;

  void Add(const PprofValues& other) {
    count += other.count;
    time_ns = SaturatingAdd(time_ns, other.time_ns);
  }
};

class PprofProfile {
 public:
  // The arguments name the two values. pprof shows the time by default.
  PprofProfile(ExportStream& out, std::string_view count_type, std::string_view time_type);

  // These two take users' bytes, and give encodings that stay valid. Frames are joined into a
  // stack, innermost first, and labels likewise.
  std::string Frame(std::string_view function);
  std::string Label(std::string_view key, std::string_view value);

  void Add(std::string_view stack, std::string_view labels, const PprofValues& values);

  void Finish(int64_t start_wall_ns, int64_t duration_ns, std::span<const std::string> comments);

 private:
  struct Text {
    uint64_t index = 0;  // In the string table. It is also the id of its function and location.
    bool is_function = false;
  };

  Text& Intern(std::string_view bytes);
  void WriteField(uint32_t field, std::string_view bytes);
  void WriteSamples();

  ExportStream& out_;
  uint64_t strings_ = 0;
  absl::flat_hash_map<std::string, Text> texts_;
  size_t text_bytes_ = 0;
  // By their encoded stack and labels. Ordered, so that an export is the same each time.
  absl::btree_map<std::string, PprofValues> samples_;
  size_t sample_bytes_ = 0;
};

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_EXPORT_PPROF_PROFILE_H_
