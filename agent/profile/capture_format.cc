// A capture file of one worker, whose clock is the file's.

#include "agent/profile/file_format.h"
#include "profctl/v1/capture_file.pb.h"
#include "trace/file/record_file.h"

namespace profctl::profile {
namespace {

using trace::RecordType;

class CaptureFormat final : public FileFormat {
 public:
  std::string Start(const v1::FileHeader& header, const v1::WorkerRecord& worker) override {
    // A reader merges this record with the one in the ending, so it must have no repeated field.
    v1::WorkerRecord first;
    first.set_address(worker.address());
    first.set_start_ns(worker.start_ns());
    *first.mutable_worker() = worker.worker();
    first.mutable_worker()->clear_groups();
    std::string start = trace::FilePreamble();
    trace::AppendRecord(start, {RecordType::kHeader, 0, header.SerializeAsString()});
    trace::AppendRecord(start, {RecordType::kWorker, 0, first.SerializeAsString()});
    return start;
  }

  void Add(std::string_view chunk, const trace::EventBatch& /*batch*/, std::string& body) override {
    trace::AppendRecord(body, {RecordType::kChunk, 0, chunk});
  }

  std::string Ending(const v1::WorkerRecord& worker) const override {
    std::string ending;
    trace::AppendRecord(ending, {RecordType::kWorker, 0, worker.SerializeAsString()});
    trace::AppendRecord(ending, {RecordType::kFooter, 0, ""});
    return ending;
  }
};

}  // namespace

std::unique_ptr<FileFormat> MakeCaptureFormat() { return std::make_unique<CaptureFormat>(); }

}  // namespace profctl::profile
