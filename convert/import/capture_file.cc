// Imports profctl's own files, such as dumps. Chunks pass through as they are.

#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "convert/import/common/formats.h"
#include "profctl/v1/capture_file.pb.h"
#include "trace/file/messages.h"
#include "trace/file/record_file.h"

namespace profctl::trace {
namespace {

// Returns false if the record makes no sense here. `workers` has the sink's numbers for the file's.
bool Take(const Record& record, std::vector<uint32_t>& workers, ImportSink& sink) {
  if (record.type == RecordType::kWorker && record.worker <= workers.size()) {
    v1::WorkerRecord described;
    if (!described.ParseFromString(record.payload)) return false;
    if (record.worker == workers.size()) {
      workers.push_back(sink.AddWorker(described));
    } else {
      sink.UpdateWorker(workers[record.worker], described);
    }
    return true;
  }
  if (record.worker >= workers.size()) return false;
  if (record.type == RecordType::kChunk) {
    sink.AddChunk(workers[record.worker], record.payload);
    return true;
  }
  v1::PingRecord round;
  if (record.type != RecordType::kPings || !round.ParseFromString(record.payload)) return false;
  for (const v1::Ping& ping : round.pings()) sink.AddPing(workers[record.worker], ToPing(ping));
  return true;
}

}  // namespace

bool IsCaptureFile(std::string_view leading) {
  // The version is not compared, so that a newer file gets the reader's own message.
  const std::string preamble = FilePreamble();
  const std::string_view magic(preamble.data(), preamble.size() - sizeof kFormatVersion);
  return !leading.empty() && magic.starts_with(leading.substr(0, magic.size()));
}

absl::Status ImportCaptureFile(const std::string& path, ImportSink& sink) {
  ASSIGN_OR_RETURN(RecordReader reader, RecordReader::Open(path));
  std::optional<Record> record = reader.Next();
  v1::FileHeader header;
  std::vector<uint32_t> workers;
  uint64_t good_bytes = 0;
  const bool begins =
      record && record->type == RecordType::kHeader && header.ParseFromString(record->payload);
  if (begins) {
    sink.BeginFile(path, header);
    do {
      good_bytes = reader.offset();
      record = reader.Next();
    } while (record && Take(*record, workers, sink));
  }
  v1::FileFooter footer;
  const bool whole = begins && record && record->type == RecordType::kFooter &&
                     footer.ParseFromString(record->payload);
  std::string damage = record ? "is corrupt" : reader.damage();
  if (damage.empty()) damage = "is cut short";
  if (workers.empty()) {
    return absl::DataLossError(
        absl::StrCat(path, " ", whole ? "holds no worker" : damage + " before its first worker"));
  }
  ImportedFile& file = sink.file();
  file.is_own = true;
  file.interrupted = footer.interrupted();
  if (!whole) {
    file.losses.push_back(
        absl::StrCat(path, " ", damage, " at byte ", good_bytes, "; it was read up to there"));
  } else if (reader.Next() || !reader.damage().empty()) {
    file.losses.push_back(absl::StrCat(path, " is corrupt: bytes follow its end"));
  } else if (footer.steps_kept() < header.num_steps()) {
    file.losses.push_back(absl::StrCat(path, " has only ", footer.steps_kept(), " of the ",
                                       header.num_steps(), " steps that were asked for"));
  }
  return absl::OkStatus();
}

}  // namespace profctl::trace
