#include "agent/dump/old_dumps.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string_view>
#include <system_error>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "agent/os/proc_file.h"
#include "profctl/v1/capture_file.pb.h"
#include "trace/file/record_file.h"

namespace profctl::agent {
namespace {

constexpr size_t kMaxCrashes = 10;
constexpr uint64_t kMaxFolderBytes = uint64_t{1} << 30;
// On a small disk, dumps take at most one part in so many of the room that they could.
constexpr uint64_t kDiskParts = 4;

// The ranks that wait for a dead one end at their timeout, which in PyTorch is up to 30 minutes.
constexpr uint64_t kRanksFollowSeconds = 35 * 60;
// A launcher ends the other workers within seconds. Without ranks, only that shows one crash.
constexpr uint64_t kWorkersFollowSeconds = 10;
// A crash after so long a quiet begins a new loop.
constexpr uint64_t kQuietSeconds = 60 * 60;

struct OldDump {
  std::string path;
  std::optional<uint64_t> rank;
  uint64_t seconds = 0;  // From its name.
  absl::Time modified;
  uint64_t bytes = 0;
};

struct Crash {
  bool Includes(const OldDump& dump) const {
    const uint64_t later = dump.seconds - dumps.front().seconds;
    if (!dump.rank) return later <= kWorkersFollowSeconds;
    return later <= kRanksFollowSeconds && !ranks.contains(*dump.rank);
  }

  std::vector<OldDump> dumps;
  std::set<uint64_t> ranks;
  uint64_t bytes = 0;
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
      found.st_uid != geteuid() || (found.st_size == 0 && !partial)) {
    return std::nullopt;
  }
  return OldDump{path, rank, *seconds, absl::TimeFromTimespec(found.st_mtim),
                 static_cast<uint64_t>(found.st_size)};
}

// Whether the file is a snapshot of the second in its name, or was left before its first byte.
bool MatchesItsName(const OldDump& dump) {
  if (dump.bytes == 0) return true;
  absl::StatusOr<trace::RecordReader> reader = trace::RecordReader::Open(dump.path);
  if (!reader.ok()) return false;
  const std::optional<trace::Record> first = reader->Next();
  v1::FileHeader header;
  return first && first->type == trace::RecordType::kHeader &&
         header.ParseFromString(first->payload) && header.snapshot() &&
         std::cmp_equal(header.wall_ns() / 1'000'000'000, dump.seconds);
}

// Oldest first.
std::vector<Crash> ListCrashes(const std::string& folder) {
  std::vector<OldDump> dumps;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (std::optional<OldDump> dump = AsDump(entry->path())) dumps.push_back(*std::move(dump));
  }
  std::ranges::sort(dumps, {}, [](const OldDump& dump) {
    return std::tie(dump.seconds, dump.modified, dump.path);
  });
  std::vector<Crash> crashes;
  for (OldDump& dump : dumps) {
    if (crashes.empty() || !crashes.back().Includes(dump)) crashes.emplace_back();
    Crash& crash = crashes.back();
    if (dump.rank) crash.ranks.insert(*dump.rank);
    crash.bytes += dump.bytes;
    crash.dumps.push_back(std::move(dump));
  }
  return crashes;
}

size_t FirstOfLatestLoop(const std::vector<Crash>& crashes) {
  size_t first = crashes.size() - 1;
  while (first > 0 && crashes[first].dumps.front().seconds <
                          crashes[first - 1].dumps.back().seconds + kQuietSeconds) {
    --first;
  }
  return first;
}

uint64_t AllowedBytes(const std::string& folder, uint64_t used_bytes) {
  struct statvfs disk{};
  if (statvfs(folder.c_str(), &disk) != 0 || disk.f_blocks == 0) return kMaxFolderBytes;
  return std::min(kMaxFolderBytes, (used_bytes + (disk.f_bavail * disk.f_frsize)) / kDiskParts);
}

}  // namespace

void RemoveOldDumps(const std::string& folder) {
  const std::vector<Crash> crashes = ListCrashes(folder);
  if (crashes.empty()) return;
  size_t count = crashes.size();
  uint64_t bytes = 0;
  for (const Crash& crash : crashes) bytes += crash.bytes;
  const uint64_t allowed_bytes = AllowedBytes(folder, bytes);
  const size_t first = FirstOfLatestLoop(crashes);
  for (size_t i = 0; i + 1 < crashes.size() && (count > kMaxCrashes || bytes > allowed_bytes);
       ++i) {
    if (i == first) continue;
    for (const OldDump& dump : crashes[i].dumps) {
      if (MatchesItsName(dump)) unlink(dump.path.c_str());
    }
    --count;
    bytes -= crashes[i].bytes;
  }
}

}  // namespace profctl::agent
