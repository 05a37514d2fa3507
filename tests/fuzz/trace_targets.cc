#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "analysis/report/report.h"
#include "analysis/summary/summary.h"
#include "analysis/summary/summary_json.h"
#include "analysis/summary/summary_text.h"
#include "base/text.h"
#include "convert/export/export.h"
#include "convert/import/import.h"
#include "tests/fuzz/files.h"
#include "tests/fuzz/require.h"
#include "tests/fuzz/targets.h"
#include "trace/chunk/chunk_decoder.h"
#include "trace/file/capture_reader.h"

namespace profctl::fuzz {
namespace {

using trace::CaptureReader;

constexpr size_t kMaxOutputBytes = 128 << 20;
constexpr size_t kMaxReportBytes = 10'000'000;
constexpr int64_t kMaxXSpaceNs = int64_t{100} * 24 * 3600 * 1'000'000'000;

std::string_view View(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// What trace/model/event.h promises, and the analyses rely on.
void CheckBatch(const trace::EventBatch& batch, int64_t from_ns, int64_t to_ns) {
  for (const trace::Event& event : batch.events) {
    Require(event.name < batch.names.size() && event.track < batch.tracks.size() &&
                (event.parent == trace::kNoName || event.parent < batch.names.size()),
            "an event's indices are in its batch's tables");
    Require(from_ns <= event.start_ns && event.start_ns <= event.end_ns && event.end_ns <= to_ns,
            "an event runs forward, inside the window");
    Require(event.self_ns >= 0 && event.self_ns <= event.duration_ns() &&
                event.depth <= trace::kMaxDepth,
            "self time and depth are possible");
    Require(event.preempted_ns >= 0 && event.blocked_ns >= 0 &&
                event.preempted_ns <= event.duration_ns() - event.blocked_ns,
            "time off the CPU fits the span");
    Require(batch.names[event.name].kind != trace::Kind::kDetail, "no batch holds a detail");
    for (const trace::Arg& arg : event.args) {
      Require(arg.key.size() < event.args.bytes().size(), "a key is inside its arguments");
    }
  }
}

// Returns the number of events.
size_t CheckEvents(CaptureReader& reader) {
  size_t events = 0;
  const absl::Status read = reader.Read({}, [&](const trace::EventBatch& batch) {
    const trace::WorkerInfo& worker = reader.info().workers.at(batch.worker);
    CheckBatch(batch, std::max<int64_t>(worker.start_ns, 0), worker.end_ns);
    events += batch.events.size();
    return absl::OkStatus();
  });
  Require(read.ok(), "a file that opens can be read", read.message());
  return events;
}

analysis::Summary CheckSummary(CaptureReader& reader, const analysis::SummaryOptions& options) {
  absl::StatusOr<analysis::Summary> summary = analysis::Summarize(reader, options);
  Require(summary.ok(), "a file that opens has a summary", summary.status().message());
  const std::string json = analysis::SummaryJson(*summary, "input");
  Require(json.size() < kMaxOutputBytes && nlohmann::json::accept(json), "the summary is JSON");
  const std::string text = analysis::SummaryText(*summary, 20);
  Require(text.size() < kMaxOutputBytes && text.find_first_of("\x1b\r") == std::string::npos &&
              ToValidUtf8(text) == text,
          "the summary's text is safe for a terminal");
  return *std::move(summary);
}

// The export goes through standard output, since a file would wait for the disk.
void CheckExport(CaptureReader& reader, const trace::Selection& selection,
                 const std::string& format) {
  const int output = memfd_create("export", 0);
  Require(dup2(output, STDOUT_FILENO) >= 0 && close(output) == 0, "has room for an export");
  const absl::Status exported = trace::Export(reader, selection, format, "-");
  if (!exported.ok() && format == "xspace" && reader.info().duration_ns > kMaxXSpaceNs) return;
  Require(exported.ok(), "a file that opens can be exported", exported.message());
  std::string bytes(lseek(STDOUT_FILENO, 0, SEEK_CUR), '\0');
  Require(bytes.size() < kMaxOutputBytes, "a small file has a small export", format);
  if (format != "chrome") return;
  Require(pread(STDOUT_FILENO, bytes.data(), bytes.size(), 0) == std::ssize(bytes) &&
              nlohmann::json::accept(bytes),
          "the Chrome export is JSON");
}

}  // namespace

int FuzzCapture(const uint8_t* data, size_t size) {
  WriteFile("capture.pctl", View(data, size));
  absl::StatusOr<CaptureReader> reader = CaptureReader::Open("capture.pctl");
  if (!reader.ok()) return -1;
  const size_t events = CheckEvents(*reader);
  // The input's size chooses the options, so that a replay has the same.
  CheckSummary(*reader, {.group_by = static_cast<analysis::GroupBy>(1 + (size % 3))});
  const absl::StatusOr<std::string> report =
      analysis::report::MakeReport(*reader, CheckSummary(*reader, {}), "title");
  Require(report.ok() && report->size() < kMaxReportBytes, "a file that opens has a small report");
  trace::Selection selection;
  if (size % 4 == 0) {
    selection.from_ns = reader->info().duration_ns / 3;
    selection.to_ns = 2 * selection.from_ns;
  }
  for (const std::string& format : trace::ExportFormats()) CheckExport(*reader, selection, format);
  return events > 0 && reader->info().damage.empty() ? 0 : -1;
}

int FuzzChunks(const uint8_t* data, size_t size) {
  static auto* const kDecoded = new trace::DecodedChunk;
  trace::DecodeOptions options;
  if (size % 4 == 0) options.categories = trace::kStepCategory;
  trace::ChunkDecoder decoder(options);
  bool is_whole = true;
  for (ByteReader chunks(View(data, size)); !chunks.empty();) {
    const bool is_decoded = decoder.Decode(chunks.Sized(), *kDecoded).ok();
    Require(is_decoded || kDecoded->batch.events.empty(), "a malformed chunk gives no event");
    CheckBatch(kDecoded->batch, options.from_ns, options.to_ns);
    is_whole &= is_decoded;
  }
  while (decoder.Finish(*kDecoded)) CheckBatch(kDecoded->batch, options.from_ns, options.to_ns);
  return is_whole ? 0 : -1;
}

int FuzzImport(const uint8_t* data, size_t size) {
  WriteFile("rank1.trace", View(data, size));
  std::filesystem::remove("imported.pctl");
  if (const absl::Status imported = trace::Import({"rank1.trace"}, "imported.pctl");
      !imported.ok()) {
    Require(!imported.message().empty() && !std::filesystem::exists("imported.pctl"),
            "an import that fails says why, and writes nothing");
    return -1;
  }
  Require(std::filesystem::file_size("imported.pctl") < kMaxOutputBytes, "an import is small");
  absl::StatusOr<CaptureReader> reader = CaptureReader::Open("imported.pctl");
  Require(reader.ok() && reader->info().damage.empty(), "an import is a whole file");
  const size_t events = CheckEvents(*reader);
  // A capture's chunks pass through as they are.
  for (const trace::WorkerInfo& worker : reader->info().workers) {
    Require(worker.malformed_chunks == 0 || View(data, size).starts_with(trace::FilePreamble()),
            "an importer makes well-formed chunks");
  }
  CheckSummary(*reader, {});
  return events > 0 ? 0 : -1;
}

}  // namespace profctl::fuzz
