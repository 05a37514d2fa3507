#include "convert/export/perfetto_packets.h"

#include <libdeflate.h>

#include <algorithm>
#include <memory>
#include <thread>
#include <utility>

#include "convert/export/encoding/wire.h"

namespace profctl::trace {
namespace {

constexpr uint32_t kCompressedPacketsField = 50;
// Perfetto asks that a packet of compressed packets stay under 512 KB.
constexpr size_t kMaxPackedBytes = 500'000;
constexpr size_t kMaxThreads = 8;
constexpr int kFastestLevel = 1;

// Packets that do not compress enough to fit are left as they are, which is valid too.
std::string Pack(std::string packets) {
  const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> compressor(
      libdeflate_alloc_compressor(kFastestLevel), libdeflate_free_compressor);
  if (compressor == nullptr) return packets;
  const size_t room =
      std::min(libdeflate_zlib_compress_bound(compressor.get(), packets.size()), kMaxPackedBytes);
  const auto packed = std::make_unique_for_overwrite<char[]>(room);
  const size_t size = libdeflate_zlib_compress(compressor.get(), packets.data(), packets.size(),
                                               packed.get(), room);
  if (size == 0) return packets;
  std::string packet;
  AppendBytesField(packet, kCompressedPacketsField, {packed.get(), size});
  std::string framed;
  AppendBytesField(framed, kPerfettoPacketField, packet);
  return framed;
}

}  // namespace

PerfettoPackets::PerfettoPackets(ExportStream& out)
    : out_(out),
      max_packing_(std::min<size_t>(std::thread::hardware_concurrency() + 1, kMaxThreads)) {}

void PerfettoPackets::Finish() {
  if (used_ > 0) PackGroup();
  while (!packing_.empty()) WriteOldest();
}

void PerfettoPackets::PackGroup() {
  if (packing_.size() == max_packing_) WriteOldest();
  group_.resize(std::exchange(used_, 0));
  // Where no thread can be started, the default policy does the work in WriteOldest.
  packing_.push_back(std::async(Pack, std::exchange(group_, {})));
  group_.reserve(kGroupBytes + (kGroupBytes / 16));
}

void PerfettoPackets::WriteOldest() {
  out_.Write(packing_.front().get());
  packing_.pop_front();
}

}  // namespace profctl::trace
