// Packs a Perfetto trace's packets into `compressed_packets`. Deflating is most of the cost of that
// export, so it runs on a few threads of its own.
//
//   PerfettoPackets packets(out);
//   packets.Write(bytes);
//   packets.Finish();
//
// Not thread-safe.

#ifndef PROFCTL_CONVERT_EXPORT_PERFETTO_PACKETS_H_
#define PROFCTL_CONVERT_EXPORT_PERFETTO_PACKETS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <future>
#include <string>
#include <string_view>

#include "convert/export/export_stream.h"

namespace profctl::trace {

// Trace.packet. A trace is nothing but a run of these fields.
inline constexpr uint32_t kPerfettoPacketField = 1;

class PerfettoPackets {
 public:
  explicit PerfettoPackets(ExportStream& out);

  // Takes whole packets, each with its tag and length.
  void Write(std::string_view packets) {
    char* out = Room(packets.size());
    Wrote(out + packets.copy(out, packets.size()));
  }

  // These let the caller make packets in place. The first gives room for up to `bytes` of them, and
  // the second takes where they ended.
  char* Room(size_t bytes) {
    if (group_.size() - used_ < bytes) group_.resize(std::max(used_, kGroupBytes) + bytes);
    return group_.data() + used_;
  }
  void Wrote(const char* end) {
    used_ = end - group_.data();
    if (used_ >= kGroupBytes) PackGroup();
  }

  void Finish();

 private:
  static constexpr size_t kGroupBytes = 256 << 10;

  void PackGroup();
  void WriteOldest();

  ExportStream& out_;
  size_t max_packing_;
  std::string group_;
  size_t used_ = 0;
  std::deque<std::future<std::string>> packing_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_EXPORT_PERFETTO_PACKETS_H_
