// Packs a Perfetto trace's packets into `compressed_packets`. Deflating is most of the cost of that
// export, so it runs on a few threads of its own.
//
//   PerfettoPackets packets(out);
//   packets.Write(bytes);
//   packets.Finish();
//
// Not thread-safe.

#ifndef PROFCTL_TRACE_EXPORT_PERFETTO_PACKETS_H_
#define PROFCTL_TRACE_EXPORT_PERFETTO_PACKETS_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <future>
#include <string>
#include <string_view>

#include "trace/export/export_stream.h"

namespace profctl::trace {

// Trace.packet. A trace is nothing but a run of these fields.
inline constexpr uint32_t kPerfettoPacketField = 1;

class PerfettoPackets {
 public:
  explicit PerfettoPackets(ExportStream& out);

  // Takes whole packets, each with its tag and length.
  void Write(std::string_view packets) {
    group_.append(packets);
    if (group_.size() >= kGroupBytes) PackGroup();
  }

  void Finish();

 private:
  static constexpr size_t kGroupBytes = 256 << 10;

  void PackGroup();
  void WriteOldest();

  ExportStream& out_;
  size_t max_packing_;
  std::string group_;
  std::deque<std::future<std::string>> packing_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_EXPORT_PERFETTO_PACKETS_H_
