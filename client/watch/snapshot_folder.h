// Keeps the snapshots of a watch that does not exit within their space.

#ifndef PROFCTL_CLIENT_WATCH_SNAPSHOT_FOLDER_H_
#define PROFCTL_CLIENT_WATCH_SNAPSHOT_FOLDER_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace profctl::client::watch {

// A watch that does not exit names its snapshots so, and removes no other file.
inline constexpr std::string_view kKeptSnapshotPrefix = "profctl-watch-";

struct SnapshotSpace {
  std::filesystem::path folder;
  size_t count = 0;
  uint64_t bytes = 0;
};

// Removes the oldest such snapshots, those of earlier watches too, until the rest fit. The newest
// always stays. Returns the paths of the rest.
std::vector<std::string> KeepNewestSnapshots(const SnapshotSpace& space);

}  // namespace profctl::client::watch

#endif  // PROFCTL_CLIENT_WATCH_SNAPSHOT_FOLDER_H_
