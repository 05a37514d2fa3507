#include "client/run/forked_children.h"

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/system_clock.h"

namespace profctl::cli {
namespace {

constexpr int64_t kSecondNs = 1'000'000'000;
// A job that has just forked may be making many children with short lives.
constexpr int64_t kFastPollNs = 20'000'000;

// The fields of /proc/PID/stat, counted from the one after the name.
enum Field : uint8_t { kFlags = 6, kUserTicks = 11, kSystemTicks = 12, kStartTicks = 19 };
constexpr int64_t kForkedWithoutExec = 0x40;  // The kernel's PF_FORKNOEXEC.

}  // namespace

ForkedChildren::ForkedChildren(const std::string& run_folder)
    : path_(run_folder + preload::kForksFile) {}

int64_t ForkedChildren::Poll() {
  const int64_t now_ns = MonotonicNs();
  std::ifstream file(path_, std::ios::binary);
  file.seekg(read_);
  for (preload::Fork fork{}; file.read(reinterpret_cast<char*>(&fork), sizeof fork);) {
    read_ += sizeof fork;
    running_.push_back({.fork = fork});
    fast_until_ns_ = now_ns + kSecondNs;
  }
  std::vector<Child> still_running;
  for (Child& child : running_) {
    if (Update(child)) {
      still_running.push_back(child);
    } else {
      Add(child, ended_);
    }
  }
  running_.swap(still_running);
  return now_ns < fast_until_ns_ ? kFastPollNs : kSecondNs;
}

ForkedChildren::CpuTime ForkedChildren::cpu_time() const {
  CpuTime time = ended_;
  for (const Child& child : running_) Add(child, time);
  return time;
}

bool ForkedChildren::Update(Child& child) {
  std::string stat;
  std::getline(std::ifstream(absl::StrCat("/proc/", child.fork.pid, "/stat")), stat, '\0');
  const size_t name_end = stat.rfind(") ");
  if (name_end == std::string::npos) return false;
  const std::vector<std::string_view> fields =
      absl::StrSplit(std::string_view(stat).substr(name_end + 2), ' ');
  const auto number = [&fields](Field field) {
    int64_t value = 0;
    return field < fields.size() && absl::SimpleAtoi(fields[field], &value) ? value : 0;
  };
  const int64_t tick_ns = kSecondNs / sysconf(_SC_CLK_TCK);
  // The pid may have been given out again, or be another host's.
  const bool same = std::abs((number(kStartTicks) * tick_ns) - child.fork.boot_ns) < 2 * kSecondNs;
  if (!same || (number(kFlags) & kForkedWithoutExec) == 0) return false;
  child.cpu_ns = (number(kUserTicks) + number(kSystemTicks)) * tick_ns;
  child.loads_data = std::string_view(stat).substr(0, name_end).ends_with("(pt_data_worker");
  return true;
}

void ForkedChildren::Add(const Child& child, CpuTime& time) {
  (child.loads_data ? time.data_loaders_ns : time.others_ns) += child.cpu_ns;
}

}  // namespace profctl::cli
