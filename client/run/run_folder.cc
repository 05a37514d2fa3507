#include "client/run/run_folder.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <ranges>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/system_clock.h"
#include "base/text.h"
#include "client/capture/disk_budget.h"
#include "preload/handover.h"
#include "profctl/v1/capture_file.pb.h"
#include "profctl/v1/profile_config.pb.h"
#include "trace/file/record_file.h"

namespace profctl::cli {
namespace {

namespace fs = std::filesystem;
using trace::RecordType;

// The most that a worker which is killed loses, apart from its unsealed chunk.
constexpr double kDumpPeriodSeconds = 0.05;

// A profile with no others beside it stops when less than one part in so many of its size is left.
constexpr uint64_t kLoneProfileParts = 15;

// A profile that was cut off has this before its suffix.
constexpr char kCutOffMark[] = ".cut";

bool WasCutOff(const fs::path& part) { return part.stem().extension() == kCutOffMark; }

std::string ThisHost() {
  char host[HOST_NAME_MAX + 1] = "";
  gethostname(host, sizeof host - 1);
  return ToValidUtf8(host);
}

// A launcher may have started the worker on another machine that shares the folder. Nothing has
// measured that one's clock.
void AlignByWallClock(const v1::FileHeader& header, uint32_t worker, trace::CaptureWriter& writer) {
  const int64_t here_ns = header.wall_ns() - WallNs() + MonotonicNs();
  const trace::Ping ping{here_ns, here_ns, header.time_ns()};
  writer.WritePings(worker, {&ping, 1});
  v1::WorkerRecord record;
  record.set_alignment(v1::WorkerRecord::ALIGNMENT_WALL_CLOCK);
  v1::Unavailable& clock = *record.add_unavailable();
  clock.set_name("clock alignment");
  clock.set_reason(
      "it ran on another host, and is placed by that host's wall clock with an unknown error; use "
      "`profctl capture` across hosts");
  writer.WriteWorker(worker, record);
}

// A profile, read up to its first chunk.
struct Part {
  trace::RecordReader reader;
  v1::FileHeader header;
  v1::WorkerRecord described;
};

// Returns nothing if the file ends before its worker's record.
std::optional<Part> OpenPart(const fs::path& path) {
  absl::StatusOr<trace::RecordReader> reader = trace::RecordReader::Open(path.string());
  if (!reader.ok()) return std::nullopt;
  Part part{*std::move(reader)};
  const auto read = [&part](RecordType type, auto& message) {
    const std::optional<trace::Record> record = part.reader.Next();
    return record && record->type == type && message.ParseFromString(record->payload);
  };
  if (!read(RecordType::kHeader, part.header) || !read(RecordType::kWorker, part.described)) {
    return std::nullopt;
  }
  return part;
}

// Lists the profiles by rank, then by the time that their names start with.
std::vector<fs::path> ListParts(const std::string& folder) {
  std::set<std::pair<int64_t, fs::path>> parts;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().extension() != preload::kPartSuffix) continue;
    if (const std::optional<Part> part = OpenPart(entry.path())) {
      const v1::Worker& worker = part->described.worker();
      parts.emplace(worker.has_rank() ? worker.rank() : INT64_MAX, entry.path());
    }
  }
  const auto paths = std::views::values(parts);
  return {paths.begin(), paths.end()};
}

// Returns whether the worker had finished its profile.
bool Copy(Part& part, uint32_t worker, trace::CaptureWriter& writer) {
  auto& [reader, header, described] = part;
  if (worker == 0) {
    v1::FileHeader merged = header;
    merged.set_time_ns(MonotonicNs());
    merged.set_wall_ns(WallNs());
    writer.WriteHeader(merged);
  }
  described.set_until_exit(true);
  writer.WriteWorker(worker, described);
  if (described.worker().host() != ThisHost()) AlignByWallClock(header, worker, writer);
  while (const std::optional<trace::Record> record = reader.Next()) {
    if (record->type == RecordType::kChunk) {
      writer.WriteChunk(worker, record->payload);
    } else if (record->type == RecordType::kWorker && described.ParseFromString(record->payload)) {
      // A worker that is still running may write on over its ending.
      writer.WriteWorker(worker, described);
      return described.status() == v1::WorkerRecord::STATUS_OK;
    }
  }
  return false;
}

void NoteCutOff(uint32_t worker, trace::CaptureWriter& writer) {
  v1::WorkerRecord record;
  record.set_status(v1::WorkerRecord::STATUS_LOST);
  record.set_message(
      "the profiles reached their share of the disk's free space, which is 3/8 since merging them "
      "needs as much again. This one was cut off, and the file has what came before; write to a "
      "disk with more room, or record less with --no-kernel");
  writer.WriteWorker(worker, record);
}

}  // namespace

// The merged file needs as much room again.
RunFolder::RunFolder(std::string path)
    : path_(std::move(path)),
      budget_bytes_((client::FreeBytes(path_) - client::BytesToKeepFree(path_)) / 2) {}

absl::StatusOr<RunFolder> RunFolder::Create(const std::string& prefix) {
  std::error_code error;
  std::string path = fs::absolute(prefix + "XXXXXX", error).string();
  if (mkdtemp(path.data()) == nullptr) {
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot make the folder ", prefix, "XXXXXX"));
  }
  return RunFolder(std::move(path));
}

absl::Status RunFolder::AskForProfiles(const client::Sources& sources) const {
  v1::ProfileConfig config;
  config.set_continuous_dump(true);
  config.set_dump_period(kDumpPeriodSeconds);
  config.set_profile_symbolic(sources.step);
  config.set_profile_imperative(sources.kernel);
  config.set_profile_api(sources.all || sources.extended);
  config.set_profile_memory(sources.all || sources.memory);
  config.set_sample(sources.all || sources.sample);
  config.set_sample_hz(sources.sample_hz);
  config.set_shapes(sources.all || sources.shapes);
  config.set_stack(sources.all || sources.stack);
  config.set_flops(sources.all || sources.flops);
  config.set_modules(sources.all || sources.modules);
  config.set_gpu(sources.gpu);
  std::ofstream file(path_ + preload::kConfigFile, std::ios::binary);
  if (config.SerializeToOstream(&file) && file.flush()) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("cannot write in ", path_));
}

std::vector<std::string> RunFolder::TakeNewErrors() {
  std::set<fs::path> reports;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_, error)) {
    if (entry.path().filename().string().starts_with(preload::kErrorPrefix)) {
      reports.insert(entry.path());
    }
  }
  std::vector<std::string> errors;
  for (const fs::path& report : reports) {
    std::string message = fs::read_symlink(report, error).string();
    if (error) {
      message = absl::StrCat("profiling failed in a process, which could not say why because ",
                             path_, " takes no symbolic link; try another file system");
    }
    fs::remove(report, error);
    if (errors_.insert(message).second) errors.push_back(message);
  }
  return errors;
}

// Nobody knows how many workers will come, so they cannot have fixed shares. Instead each must
// leave as much of the budget as the others have taken, up to its own size. That stops the large
// ones while the small ones have room.
void RunFolder::CutOffLargeProfiles() const {
  std::vector<std::pair<fs::path, uint64_t>> growing;
  uint64_t total_bytes = 0;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_, error)) {
    if (entry.path().extension() != preload::kPartSuffix) continue;
    const uint64_t bytes = entry.file_size(error);
    if (error) continue;
    total_bytes += bytes;
    if (!WasCutOff(entry.path())) growing.emplace_back(entry.path(), bytes);
  }
  for (const auto& [path, bytes] : growing) {
    const uint64_t spare_bytes = std::clamp(total_bytes - bytes, bytes / kLoneProfileParts, bytes);
    if (total_bytes + spare_bytes <= budget_bytes_) continue;
    // A worker stops recording when it finds its file renamed. One that has become another user
    // cannot look into the folder, but does see the file's mode.
    fs::permissions(path, fs::perms::owner_read, error);
    fs::rename(path,
               fs::path(path).replace_extension(absl::StrCat(kCutOffMark, preload::kPartSuffix)),
               error);
  }
}

bool RunFolder::HasHadWorker() const {
  return access((path_ + preload::kStartedFile).c_str(), F_OK) == 0;
}

bool RunFolder::HasWaitedForTraining() const {
  return access((path_ + preload::kWaitedFile).c_str(), F_OK) == 0;
}

absl::Status RunFolder::Merge(trace::CaptureWriter& writer) const {
  uint32_t workers = 0;
  for (const fs::path& path : ListParts(path_)) {
    std::optional<Part> part = OpenPart(path);
    if (!part) continue;
    const bool whole = Copy(*part, workers, writer);
    if (!whole && WasCutOff(path)) NoteCutOff(workers, writer);
    ++workers;
  }
  if (workers == 0) return absl::NotFoundError("no process left a profile");
  if (absl::Status finished = writer.Finish({}); !finished.ok()) {
    return absl::DataLossError(finished.message());
  }
  return absl::OkStatus();
}

void RunFolder::Remove() const {
  std::error_code error;
  fs::remove_all(path_, error);
}

}  // namespace profctl::cli
