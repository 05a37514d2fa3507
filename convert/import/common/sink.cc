#include "convert/import/common/sink.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "profctl/v1/capture_file.pb.h"
#include "trace/chunk/chunk_format.h"

namespace profctl::trace {

int64_t ImportedWorker::StartNs() const {
  return IsValidTime(record->start_ns()) ? record->start_ns() : 0;
}

int64_t ImportedWorker::EndNs() const {
  const bool ended = record->has_end_ns() && IsValidTime(record->end_ns());
  return std::max(StartNs(), ended ? record->end_ns() : last_chunk_ns);
}

absl::StatusOr<std::unique_ptr<ImportSink>> ImportSink::Create(const std::string& output) {
  ASSIGN_OR_RETURN(CaptureWriter writer,
                   CaptureWriter::Create(absl::StrCat(output, ".scratch", getpid())));
  // A reader shows only what the header asks for, and any span may be the step.
  v1::FileHeader header;
  header.mutable_opts()->set_use_step_profiler(true);
  header.mutable_opts()->set_use_kernel_profiler(true);
  header.mutable_opts()->set_use_extended_profiler(true);
  header.mutable_opts()->set_use_gpu_profiler(true);
  header.set_imported(true);
  writer.WriteHeader(header);
  return std::unique_ptr<ImportSink>(new ImportSink(std::move(writer)));
}

ImportSink::ImportSink(CaptureWriter writer) : writer_(std::move(writer)) {}

void ImportSink::BeginFile(const std::string& path, const v1::FileHeader& header) {
  files_.push_back({path, std::make_shared<v1::FileHeader>(header)});
}

std::string ImportSink::folder() const {
  return std::filesystem::absolute(writer_.working_path()).parent_path();
}

uint32_t ImportSink::AddWorker(const v1::WorkerRecord& record) {
  const auto worker = static_cast<uint32_t>(workers_.size());
  workers_.push_back({files_.size() - 1, std::make_shared<v1::WorkerRecord>(), {}, -kMaxTimeNs});
  UpdateWorker(worker, record);
  return worker;
}

void ImportSink::UpdateWorker(uint32_t worker, const v1::WorkerRecord& record) {
  v1::WorkerRecord known = record;
  known.clear_threads();
  workers_[worker].record->MergeFrom(known);
  writer_.WriteWorker(worker, record);
}

void ImportSink::AddPing(uint32_t worker, const Ping& ping) {
  if (IsValidTime(ping.sent_ns) && IsValidTime(ping.received_ns) && IsValidTime(ping.worker_ns)) {
    workers_[worker].pings.push_back(ping);
  }
}

void ImportSink::AddChunk(uint32_t worker, std::string_view chunk) {
  if (const auto header = ReadChunkHeader(chunk)) workers_[worker].last_chunk_ns = header->time_ns;
  writer_.WriteChunk(worker, chunk);
}

}  // namespace profctl::trace
