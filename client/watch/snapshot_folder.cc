#include "client/watch/snapshot_folder.h"

#include <algorithm>
#include <functional>
#include <system_error>
#include <utility>

namespace profctl::client::watch {

std::vector<std::string> KeepNewestSnapshots(const SnapshotSpace& space) {
  namespace fs = std::filesystem;
  std::vector<std::pair<fs::file_time_type, fs::path>> found;
  std::error_code error;
  for (fs::directory_iterator entry(space.folder, error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (std::error_code gone; name.starts_with(kKeptSnapshotPrefix) && name.ends_with(".pctl") &&
                              entry->is_regular_file(gone)) {
      found.emplace_back(entry->last_write_time(gone), entry->path());
    }
  }
  std::ranges::sort(found, std::greater());
  std::vector<std::string> kept;
  uint64_t bytes = 0;
  for (const auto& [time, path] : found) {
    const uint64_t size = fs::file_size(path, error);
    if (error) continue;
    bytes += size;
    if (kept.empty() || (kept.size() < space.count && bytes <= space.bytes)) {
      kept.push_back(path);
    } else {
      fs::remove(path, error);
    }
  }
  return kept;
}

}  // namespace profctl::client::watch
