#include "agent/sources/counters/cgroup.h"

#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "agent/os/proc_file.h"

namespace profctl::agent {
namespace {

bool ListsCpu(std::string_view names) {
  return absl::StrContains(absl::StrCat(",", names, ","), ",cpu,");
}

struct Group {
  std::string path;
  bool version1 = false;
};

// Where both versions are mounted, the CPU controller belongs to version 1 if that lists it.
std::optional<Group> FindGroup(const std::string& proc) {
  std::optional<Group> group;
  ForEachLine((proc + "/cgroup").c_str(), [&](std::string_view line) {
    const std::vector<std::string_view> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) return;
    const bool version1 = ListsCpu(fields[1]);
    if (version1 || (fields[1].empty() && !group)) group = {std::string(fields[2]), version1};
  });
  return group;
}

// A limit is a number, and the lack of one is "max" or -1.
bool HasLimit(const std::string& folder, bool version1) {
  char buffer[64];
  const std::string path = folder + (version1 ? "/cpu.cfs_quota_us" : "/cpu.max");
  return NumberAt(ReadProcFile(path.c_str(), buffer), 0).has_value();
}

}  // namespace

std::string FindThrottlingFile(const std::string& proc) {
  const std::optional<Group> group = FindGroup(proc);
  if (!group) return "";
  std::string mount;
  std::string folder;
  ForEachLine((proc + "/mountinfo").c_str(), [&](std::string_view line) {
    // ID PARENT DEVICE ROOT MOUNT OPTIONS... - TYPE SOURCE OPTIONS
    const size_t dash = line.find(group->version1 ? " - cgroup " : " - cgroup2 ");
    if (dash == std::string_view::npos) return;
    if (group->version1 && !ListsCpu(line.substr(line.rfind(' ') + 1))) return;
    for (int i = 0; i < 3; ++i) TakeWord(line);
    std::string_view root = TakeWord(line);
    if (root == "/") root = "";
    // A container may have only its own part of the tree mounted.
    if (!(group->path + "/").starts_with(absl::StrCat(root, "/"))) return;
    mount = TakeWord(line);
    folder = mount + group->path.substr(root.size());
  });
  if (folder.ends_with('/')) folder.pop_back();

  std::string innermost;
  for (; !folder.empty() && folder.size() >= mount.size(); folder.resize(folder.rfind('/'))) {
    std::string path = folder + "/cpu.stat";
    if (!ReadThrottling(path)) continue;
    if (HasLimit(folder, group->version1)) return path;
    if (innermost.empty()) innermost = path;
  }
  return innermost;
}

std::optional<Throttling> ReadThrottling(const std::string& path) {
  char buffer[1024];
  const std::string_view text = ReadProcFile(path.c_str(), buffer);
  const std::optional<uint64_t> periods = NumberAfter(text, "nr_throttled");
  if (!periods) return std::nullopt;
  if (const auto us = NumberAfter(text, "throttled_usec")) return Throttling{*periods, *us * 1000};
  return Throttling{*periods, NumberAfter(text, "throttled_time").value_or(0)};
}

}  // namespace profctl::agent
