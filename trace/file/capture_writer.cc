#include "trace/file/capture_writer.h"

#include <utility>

#include "base/status_macros.h"
#include "profctl/v1/capture_file.pb.h"
#include "trace/file/messages.h"
#include "trace/model/limits.h"

namespace profctl::trace {

absl::StatusOr<CaptureWriter> CaptureWriter::Create(const std::string& path) {
  ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(path, OutputFile::Mode::kKeepPartial));
  if (absl::Status written = file.Write(FilePreamble()); !written.ok()) {
    file.Discard();
    return written;
  }
  return CaptureWriter(std::move(file));
}

CaptureWriter::CaptureWriter(OutputFile file) : file_(std::move(file)) {}

void CaptureWriter::Write(const Record& record) {
  if (!status_.ok()) return;
  buffer_.clear();
  // A reader stops at a record that is too large, and so would lose every worker's later ones. The
  // record is replaced by a byte that is neither a message nor a chunk, which readers report as a
  // loss of that worker's.
  const bool fits = record.payload.size() <= kMaxPayloadBytes;
  AppendRecord(buffer_, fits ? record : Record{record.type, record.worker, "\xff"});
  status_ = file_.Write(buffer_);
  bytes_written_ += buffer_.size();
}

void CaptureWriter::WriteHeader(const v1::FileHeader& header) {
  Write({RecordType::kHeader, 0, header.SerializeAsString()});
}

void CaptureWriter::WriteWorker(uint32_t worker, const v1::WorkerRecord& record) {
  Write({RecordType::kWorker, worker, record.SerializeAsString()});
}

void CaptureWriter::WritePings(uint32_t worker, std::span<const Ping> pings) {
  v1::PingRecord record;
  for (const Ping& ping : pings) ToMessage(ping, *record.add_pings());
  Write({RecordType::kPings, worker, record.SerializeAsString()});
}

void CaptureWriter::WriteChunk(uint32_t worker, std::string_view chunk) {
  Write({RecordType::kChunk, worker, chunk});
}

absl::Status CaptureWriter::Finish(const v1::FileFooter& footer) {
  Write({RecordType::kFooter, 0, footer.SerializeAsString()});
  if (status_.ok()) status_ = file_.Commit();
  return status_;
}

}  // namespace profctl::trace
