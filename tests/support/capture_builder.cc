#include "tests/support/capture_builder.h"

#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "profctl/v1/capture_file.pb.h"

namespace profctl::testing {

CaptureBuilder::CaptureBuilder(const std::string& path, std::optional<Snapshot> snapshot)
    : writer_(trace::CaptureWriter::Create(path).value()), snapshot_(snapshot) {
  v1::FileHeader header;
  header.set_wall_ns(kWallNs);
  header.set_all_available(true);
  header.set_snapshot(snapshot.has_value());
  writer_.WriteHeader(header);
}

void CaptureBuilder::AddWorker(int rank, int64_t start_ns, int64_t end_ns, int64_t offset_ns) {
  const auto index = static_cast<uint32_t>(sequences_.size());
  sequences_.push_back(0);
  v1::WorkerRecord record;
  record.set_address(absl::StrCat("host", index, ":7470"));
  record.mutable_worker()->set_host(absl::StrCat("host", index));
  record.mutable_worker()->set_pid(41);
  if (rank >= 0) record.mutable_worker()->set_rank(rank);
  record.set_status(v1::WorkerRecord::STATUS_OK);
  record.set_start_ns(start_ns);
  record.set_end_ns(end_ns);
  int64_t way_ns = 0;
  if (snapshot_) {
    v1::Flight& flight = *record.mutable_flight();
    if (snapshot_->flight_recorder) flight.mutable_opts();
    flight.set_whole_from_ns(snapshot_->whole_from_ns);
    flight.set_signal(snapshot_->signal);
    record.set_alignment(static_cast<v1::WorkerRecord::Alignment>(snapshot_->aligned_by));
    way_ns = snapshot_->round_trip_ns / 2;
  }
  writer_.WriteWorker(index, record);
  const auto ping = [&](int64_t ns) {
    return trace::Ping{ns - offset_ns - way_ns, ns - offset_ns + way_ns, ns};
  };
  writer_.WritePings(index, {{ping(start_ns), ping(end_ns)}});
}

void CaptureBuilder::AddChunk(uint32_t worker, int64_t time_ns,
                              absl::FunctionRef<void(trace::ChunkEncoder&)> fill) {
  trace::ChunkEncoder encoder(sequences_[worker]++);
  fill(encoder);
  writer_.WriteChunk(worker, encoder.Seal(time_ns, kWallNs + time_ns).bytes);
}

void CaptureBuilder::Finish() {
  const absl::Status finished = writer_.Finish({});
  if (!finished.ok()) throw std::runtime_error(finished.ToString());
}

}  // namespace profctl::testing
