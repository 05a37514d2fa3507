#include "tests/support/capture_builder.h"

#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "profctl/v1/capture_file.pb.h"

namespace profctl::testing {

CaptureBuilder::CaptureBuilder(const std::string& path)
    : writer_(trace::CaptureWriter::Create(path).value()) {
  v1::FileHeader header;
  header.set_wall_ns(kWallNs);
  header.set_all_available(true);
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
  writer_.WriteWorker(index, record);
  writer_.WritePings(index, {{{start_ns - offset_ns, start_ns - offset_ns, start_ns},
                              {end_ns - offset_ns, end_ns - offset_ns, end_ns}}});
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
