#include "convert/import/tensorflow/formats.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "convert/import/common/gzip_file.h"
#include "convert/import/tensorflow/conversion.h"
#include "convert/import/tensorflow/message_file.h"
#include "profctl/v1/capture_file.pb.h"

namespace profctl::trace {
namespace {

std::string Stem(const std::string& path) {
  const std::string name = std::filesystem::path(path).filename();
  std::string_view stem = name;
  for (const std::string_view suffix : {".gz", ".pb", ".xplane"})
    absl::ConsumeSuffix(&stem, suffix);
  return std::string(stem.empty() ? name : stem);
}

v1::FileHeader MakeHeader(const Conversion& conversion) {
  const auto has = [&](uint32_t category) { return (conversion.categories() & category) != 0; };
  const int64_t start_ns =
      std::ranges::min_element(conversion.workers(), {}, &ConvertedWorker::start_ns)->start_ns;
  v1::FileHeader header;
  header.set_time_ns(start_ns);
  header.set_wall_ns(start_ns);
  header.mutable_opts()->set_use_step_profiler(true);
  header.mutable_opts()->set_use_kernel_profiler(true);
  header.mutable_opts()->set_use_extended_profiler(has(kExtendedCategory));
  header.mutable_opts()->set_use_gpu_profiler(has(kGpuCategory));
  header.mutable_config()->set_report_input_shapes(has(kShapesCategory));
  header.mutable_config()->set_profile_memory(has(kMemoryCategory));
  return header;
}

uint32_t AddWorkers(const std::string& stem, std::optional<int32_t> rank,
                    const Conversion& conversion, ImportSink& sink) {
  const auto first = static_cast<uint32_t>(sink.workers().size());
  const bool alone = conversion.workers().size() == 1;
  for (ConvertedWorker worker : conversion.workers()) {
    if (alone && worker.rank < 0) worker.rank = rank.value_or(-1);
    v1::WorkerRecord record;
    worker.Describe(record);
    record.set_address(ToValidUtf8(alone ? stem : absl::StrCat(stem, " ", worker.name)));
    record.set_status(v1::WorkerRecord::STATUS_OK);
    sink.AddWorker(record);
  }
  return first;
}

absl::Status Import(const std::string& path, std::optional<int32_t> rank,
                    absl::Status (*read)(std::string_view, Conversion&), ImportSink& sink) {
  ASSIGN_OR_RETURN(const std::unique_ptr<MessageFile> opened,
                   MessageFile::Open(path, sink.folder()));
  const MessageFile& file = *opened;
  Conversion conversion(sink.folder(), [&file] {
    file.Release();
    return true;
  });
  if (const absl::Status status = read(file.bytes(), conversion); !status.ok()) {
    return {status.code(), absl::StrCat(path, " ", status.message())};
  }
  file.Release();
  if (file.damaged()) conversion.Lose("its gzip stream is cut or corrupt");

  sink.BeginFile(path, MakeHeader(conversion));
  const uint32_t first = AddWorkers(Stem(path), rank, conversion, sink);
  const absl::Status finished = conversion.Finish(
      [&](uint32_t worker, std::string_view chunk) { sink.AddChunk(first + worker, chunk); });
  if (!finished.ok()) conversion.Lose(finished.message());
  for (const std::string& loss : conversion.losses()) {
    sink.file().losses.push_back(absl::StrCat(path, ": ", loss));
  }
  sink.file().notes = conversion.notes();
  return absl::OkStatus();
}

}  // namespace

bool IsXSpace(std::string_view leading) { return BeginsXSpace(UnpackLeading(leading)); }

absl::Status ImportXSpace(const std::string& path, std::optional<int32_t> rank, ImportSink& sink) {
  return Import(path, rank, ReadXSpace, sink);
}

bool IsRunMetadata(std::string_view leading) { return BeginsRunMetadata(UnpackLeading(leading)); }

absl::Status ImportRunMetadata(const std::string& path, std::optional<int32_t> rank,
                               ImportSink& sink) {
  return Import(path, rank, ReadRunMetadata, sink);
}

}  // namespace profctl::trace
