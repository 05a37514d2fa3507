#include "agent/dump/old_dumps.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <system_error>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "agent/os/proc_file.h"
#include "profctl/v1/capture_file.pb.h"
#include "trace/file/record_file.h"

namespace profctl::agent {
namespace {

constexpr size_t kMaxCrashes = 10;
// The latest crash of a rank and the first of its loop are removed only for lack of room.
constexpr size_t kKeyCrashes = 2;
constexpr uint64_t kMaxFolderBytes = uint64_t{1} << 30;
// Dumps take at most one part in so many of the room that they could.
constexpr uint64_t kDiskParts = 4;

// A launcher ends the other workers within seconds. Without ranks, only that shows one crash.
constexpr uint64_t kWorkersFollowSeconds = 10;
// A crash after so long a quiet begins a new loop.
constexpr uint64_t kQuietSeconds = 60 * 60;

struct OldDump {
  std::string path;
  bool partial = false;
  std::optional<uint64_t> rank;
  uint64_t seconds = 0;  // From its name.
  absl::Time modified;
  uint64_t bytes = 0;
  std::string job;  // Empty if the file ends before it says.
  std::string role;
  // Its place among the crashes of its job and rank. The latest has 0, and the highest goes first.
  size_t place = 0;
};

// Takes only this user's regular files, with a name such as rank3-host1-pid41-1790000000-1.pctl.
std::optional<OldDump> AsDump(const std::filesystem::path& path) {
  const std::string file = path.filename();
  std::string_view name = file;
  const bool partial = absl::ConsumeSuffix(&name, ".partial");
  if (!absl::ConsumeSuffix(&name, ".pctl")) return std::nullopt;
  const std::vector<std::string_view> words = absl::StrSplit(name, '-');
  constexpr size_t kLeastWords = 5;
  if (words.size() < kLeastWords) return std::nullopt;
  const auto number_after = [](std::string_view prefix, std::string_view word) {
    return absl::ConsumePrefix(&word, prefix) ? ParseNumber(word) : std::nullopt;
  };
  const std::optional<uint64_t> rank = number_after("rank", words.front());
  const std::optional<uint64_t> seconds = ParseNumber(words.end()[-2]);
  struct stat found{};
  if ((!rank && words.front() != "worker") || !number_after("pid", words.end()[-3]) || !seconds ||
      !ParseNumber(words.back()) || lstat(path.c_str(), &found) != 0 || !S_ISREG(found.st_mode) ||
      found.st_uid != geteuid()) {
    return std::nullopt;
  }
  return OldDump{.path = path,
                 .partial = partial,
                 .rank = rank,
                 .seconds = *seconds,
                 .modified = absl::TimeFromTimespec(found.st_mtim),
                 .bytes = static_cast<uint64_t>(found.st_size)};
}

// A job without a name is known by what its workers share, and keep when it is restarted.
std::string JobOfDump(const v1::Worker& worker) {
  if (!worker.job().empty()) return absl::StrCat("name ", worker.job());
  if (worker.world_size() <= 1) return absl::StrCat("host ", worker.host());
  return absl::StrCat("size ", worker.world_size(), " port ", worker.origin().master_port());
}

// Fills in the job and the role. Returns whether the file is a snapshot of the second in its name,
// or was left before its first byte.
bool ReadWriterOf(OldDump& dump) {
  if (dump.bytes == 0) return dump.partial;
  absl::StatusOr<trace::RecordReader> reader = trace::RecordReader::Open(dump.path);
  if (!reader.ok()) return false;
  const auto read = [&reader](trace::RecordType type, auto& message) {
    const std::optional<trace::Record> record = reader->Next();
    return record && record->type == type && message.ParseFromString(record->payload);
  };
  v1::FileHeader header;
  if (!read(trace::RecordType::kHeader, header) || !header.snapshot() ||
      !std::cmp_equal(header.wall_ns() / 1'000'000'000, dump.seconds)) {
    return false;
  }
  if (v1::WorkerRecord record; read(trace::RecordType::kWorker, record)) {
    dump.job = JobOfDump(record.worker());
    dump.role = record.worker().role();
  }
  return true;
}

// The latest comes first.
std::vector<OldDump> ListDumps(const std::string& folder) {
  std::vector<OldDump> dumps;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::optional<OldDump> dump = AsDump(entry->path());
    if (dump && ReadWriterOf(*dump)) dumps.push_back(*std::move(dump));
  }
  std::ranges::sort(dumps, std::greater(), [](const OldDump& dump) {
    return std::tie(dump.seconds, dump.modified, dump.path);
  });
  return dumps;
}

// Takes the dumps of one job and rank, latest first. The latest crash gets the first place, then
// come the first of its loop and the very first, and then the others from new to old.
void PlaceCrashes(const std::vector<OldDump*>& dumps) {
  std::vector<std::vector<OldDump*>> crashes;
  for (OldDump* dump : dumps) {
    if (crashes.empty() || dump->rank ||
        crashes.back().front()->seconds - dump->seconds > kWorkersFollowSeconds) {
      crashes.emplace_back();
    }
    crashes.back().push_back(dump);
  }
  const auto is_quiet_between = [](const auto& later, const auto& earlier) {
    return later.back()->seconds - earlier.front()->seconds >= kQuietSeconds;
  };
  auto next = crashes.begin() + 1;
  const auto bring_forward = [&next](auto crash) {
    if (crash < next) return;
    std::rotate(next, crash, crash + 1);
    ++next;
  };
  const auto first_of_loop = std::ranges::adjacent_find(crashes, is_quiet_between);
  if (first_of_loop != crashes.end()) bring_forward(first_of_loop);
  bring_forward(crashes.end() - 1);
  for (size_t place = 0; place < crashes.size(); ++place) {
    for (OldDump* dump : crashes[place]) dump->place = place;
  }
}

void PlaceDumps(std::vector<OldDump>& dumps) {
  // A partial file may never be finished, so it does not displace a whole one.
  using Writer = std::tuple<std::string, std::string, std::optional<uint64_t>, bool>;
  std::map<Writer, std::vector<OldDump*>> by_writer;
  for (OldDump& dump : dumps) {
    by_writer[{dump.job, dump.role, dump.rank, dump.partial}].push_back(&dump);
  }
  for (const auto& [writer, own] : by_writer) PlaceCrashes(own);
}

uint64_t BytesOfDumps(const std::vector<OldDump>& dumps) {
  uint64_t bytes = 0;
  for (const OldDump& dump : dumps) bytes += dump.bytes;
  return bytes;
}

uint64_t ShareOfDisk(const std::string& folder, uint64_t used_bytes) {
  struct statvfs disk{};
  if (statvfs(folder.c_str(), &disk) != 0 || disk.f_blocks == 0) return kMaxFolderBytes;
  return (used_bytes + (disk.f_bavail * disk.f_frsize)) / kDiskParts;
}

// Every rank loses the same places, so crashes go whole. Each keeps its latest.
void RemoveRepeats(std::vector<OldDump>& dumps, uint64_t share_bytes) {
  for (size_t kept = kMaxCrashes; kept > 0; --kept) {
    std::erase_if(dumps, [kept](const OldDump& dump) {
      if (dump.place >= kept) unlink(dump.path.c_str());
      return dump.place >= kept;
    });
    const uint64_t allowed_bytes =
        kept > kKeyCrashes ? std::min(share_bytes, kMaxFolderBytes) : share_bytes;
    if (BytesOfDumps(dumps) <= allowed_bytes) return;
  }
}

// A crash loop may get a new job name each time, and then has no repeats. The job that dumped last
// stays, and is not counted, so that a large one does not displace the small ones before it.
void RemoveEarlierJobs(const std::vector<OldDump>& dumps, uint64_t share_bytes) {
  std::map<std::string_view, uint64_t> job_bytes;
  std::vector<std::string_view> jobs;
  for (const OldDump& dump : dumps) {
    if (dump.job.empty()) continue;
    if (!job_bytes.contains(dump.job)) jobs.push_back(dump.job);
    job_bytes[dump.job] += dump.bytes;
  }
  std::set<std::string_view> removed;
  uint64_t bytes = 0;
  for (size_t i = 1; i < jobs.size(); ++i) {
    if (bytes + job_bytes[jobs[i]] <= share_bytes) {
      bytes += job_bytes[jobs[i]];
    } else {
      removed.insert(jobs[i]);
    }
  }
  for (const OldDump& dump : dumps) {
    if (removed.contains(dump.job)) unlink(dump.path.c_str());
  }
}

}  // namespace

void RemoveOldDumps(const std::string& folder) {
  std::vector<OldDump> dumps = ListDumps(folder);
  const uint64_t share_bytes = ShareOfDisk(folder, BytesOfDumps(dumps));
  PlaceDumps(dumps);
  RemoveRepeats(dumps, share_bytes);
  RemoveEarlierJobs(dumps, share_bytes);
}

}  // namespace profctl::agent
