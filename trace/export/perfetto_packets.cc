#include "trace/export/perfetto_packets.h"

#include <zlib.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "trace/export/wire.h"

namespace profctl::trace {
namespace {

constexpr uint32_t kCompressedPacketsField = 50;
// Perfetto asks that a packet of compressed packets stay under 512 KB.
constexpr size_t kMaxPackedBytes = 500'000;
constexpr size_t kMaxThreads = 8;

// Packets that do not compress enough to fit are left as they are, which is valid too.
std::string Pack(std::string packets) {
  uLongf size = std::min<size_t>(compressBound(packets.size()), kMaxPackedBytes);
  std::string packed(size, '\0');
  if (compress2(reinterpret_cast<Bytef*>(packed.data()), &size,
                reinterpret_cast<const Bytef*>(packets.data()), packets.size(),
                Z_BEST_SPEED) != Z_OK) {
    return packets;
  }
  std::string packet;
  AppendBytesField(packet, kCompressedPacketsField, {packed.data(), size});
  std::string framed;
  AppendBytesField(framed, kPerfettoPacketField, packet);
  return framed;
}

}  // namespace

PerfettoPackets::PerfettoPackets(ExportStream& out)
    : out_(out),
      max_packing_(std::min<size_t>(std::thread::hardware_concurrency() + 1, kMaxThreads)) {}

void PerfettoPackets::Finish() {
  if (!group_.empty()) PackGroup();
  while (!packing_.empty()) WriteOldest();
}

void PerfettoPackets::PackGroup() {
  if (packing_.size() == max_packing_) WriteOldest();
  // Where no thread can be started, the default policy does the work in WriteOldest.
  packing_.push_back(std::async(Pack, std::exchange(group_, {})));
  group_.reserve(kGroupBytes + (kGroupBytes / 16));
}

void PerfettoPackets::WriteOldest() {
  out_.Write(packing_.front().get());
  packing_.pop_front();
}

}  // namespace profctl::trace
