// Writes events as an XSpace, the format of TensorFlow's and JAX's profilers.
// docs/reference/formats.md has the layout. Sizes come before contents there, so the events are
// read twice:
//
//   XSpaceWriter writer(max_bytes);
//   for (batch : batches) writer.Measure(batch);
//   const uint64_t size = writer.Plan(info, workers, ListLosses(info));
//   writer.Place(out);  // Room for `size` bytes.
//   for (batch : batches) writer.Write(batch);
//
// Its own memory grows only with the number of workers and tracks. Not thread-safe.

#ifndef PROFCTL_CONVERT_EXPORT_TENSORFLOW_XSPACE_WRITER_H_
#define PROFCTL_CONVERT_EXPORT_TENSORFLOW_XSPACE_WRITER_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "convert/export/tensorflow/xplane.h"
#include "trace/model/capture_info.h"
#include "trace/model/event.h"

namespace profctl::trace {

// Parsers keep sizes in an int, and the C++ one needs a few bytes of that range for itself.
inline constexpr uint64_t kMaxXSpaceBytes = (uint64_t{1} << 31) - 64;

class XSpaceWriter {
 public:
  // Once the events and their tables take `max_bytes`, in the XSpace and in this object together,
  // all later events are left out and counted.
  explicit XSpaceWriter(uint64_t max_bytes) : max_bytes_(max_bytes) {}

  // Times count from CaptureInfo::start_wall_ns.
  void Measure(const EventBatch& batch);
  // Counts events that the caller had no room to keep.
  void LeaveOut(uint64_t events) { left_out_ += events; }

  uint64_t kept() const { return kept_; }
  uint64_t left_out() const { return left_out_; }

  // Names the planes of `workers`, which are indices into info.workers, and returns the XSpace's
  // size. It has `warnings`, and one more if events were left out.
  uint64_t Plan(const CaptureInfo& info, std::span<const size_t> workers,
                std::vector<std::string> warnings);

  void Place(char* out);
  void Write(const EventBatch& batch);
  // False if Write was not given the events that Measure was. The bytes are then useless.
  bool IsWhole() const;

 private:
  struct Worker {
    xspace::Plane threads;
    std::map<uint16_t, xspace::Plane> gpus;
    uint64_t unwritten = 0;
  };
  class Lookup;

  const uint64_t max_bytes_;
  uint64_t footprint_ = 0;
  uint64_t kept_ = 0;
  uint64_t left_out_ = 0;
  std::map<size_t, Worker> workers_;
  std::vector<xspace::Plane*> planes_;  // In the XSpace's order.
  std::string tail_;                    // What follows them.
  bool overflowed_ = false;
};

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_EXPORT_TENSORFLOW_XSPACE_WRITER_H_
