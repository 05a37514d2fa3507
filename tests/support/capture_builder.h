// Writes capture files with chosen contents, through the real encoder and writer.
//
//   CaptureBuilder builder(path);
//   builder.AddWorker(/*rank=*/0, /*start_ns=*/0, /*end_ns=*/1000);
//   builder.AddChunk(0, /*time_ns=*/1000, [](trace::ChunkEncoder& chunk) { ... });
//   builder.Finish();

#ifndef PROFCTL_TESTS_SUPPORT_CAPTURE_BUILDER_H_
#define PROFCTL_TESTS_SUPPORT_CAPTURE_BUILDER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "trace/chunk/chunk_encoder.h"
#include "trace/file/capture_writer.h"
#include "trace/model/capture_info.h"

namespace profctl::testing {

// Kinds that only a later version of profctl knows.
inline constexpr char kUnknownSpanKind = 100;
inline constexpr char kUnknownInstantKind = 101;

// Adds a name of such a kind to the encoder's chunk, and returns its index.
inline uint32_t InternUnknown(trace::ChunkEncoder& encoder, char kind) {
  const uint32_t name = encoder.Intern({trace::Kind::kSpan, "later" + std::to_string(kind)});
  const_cast<char&>(encoder.Definition(name).front()) = kind;
  return name;
}

class CaptureBuilder {
 public:
  // The moment since the Unix epoch at which the coordinator's clock read zero.
  static constexpr int64_t kWallNs = 1'790'000'000'123'456'789;

  // What each worker of a snapshot says.
  struct Snapshot {
    bool flight_recorder = true;
    int64_t whole_from_ns = 0;
    int32_t signal = 0;
    trace::AlignedBy aligned_by = trace::AlignedBy::kPings;
    int64_t round_trip_ns = 0;
  };

  explicit CaptureBuilder(const std::string& path, std::optional<Snapshot> snapshot = std::nullopt);

  // Adds the next worker, on "host<index>" with pid 41 and the status ok. Its clock is ahead of
  // the coordinator's by `offset_ns`, and its window is given on its own clock.
  void AddWorker(int rank, int64_t start_ns, int64_t end_ns, int64_t offset_ns = 0);

  void AddChunk(uint32_t worker, int64_t time_ns,
                absl::FunctionRef<void(trace::ChunkEncoder&)> fill);

  void Finish();

  trace::CaptureWriter& writer() { return writer_; }

 private:
  trace::CaptureWriter writer_;
  std::optional<Snapshot> snapshot_;
  std::vector<uint64_t> sequences_;
};

}  // namespace profctl::testing

#endif  // PROFCTL_TESTS_SUPPORT_CAPTURE_BUILDER_H_
