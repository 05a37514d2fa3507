#include "agent/threads/loader_workers.h"

#include <fcntl.h>
#include <unistd.h>

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "agent/os/job_threads.h"
#include "agent/os/proc_file.h"
#include "trace/model/event.h"
#include "trace/model/thread_state.h"

namespace profctl::agent {
namespace {

constexpr size_t kFetchRoom = 8 << 10;

// Where the frame of that function in that file ends, or npos. Only some stacks have the names of
// classes and folders.
size_t FindFrameEnd(std::string_view frames, std::string_view function, std::string_view file) {
  for (size_t at = frames.find(function); at != std::string_view::npos;
       at = frames.find(function, at + 1)) {
    const size_t end = frames.find(trace::kFrameSeparator, at);
    if (absl::StrContains(frames.substr(at, end - at), file)) return end;
  }
  return std::string_view::npos;
}

// A line of /proc/PID/maps.
struct MappedFile {
  static MappedFile Parse(std::string_view line) {
    const std::string_view range = TakeWord(line);
    TakeWord(line);  // The permissions.
    const size_t dash = range.find('-');
    return {.start = ParseNumber(range.substr(0, dash), 16).value_or(0),
            .end = ParseNumber(range.substr(dash + 1), 16).value_or(0),
            .offset = ParseNumber(TakeWord(line), 16).value_or(0),
            .device = std::string(TakeWord(line)),
            .inode = ParseNumber(TakeWord(line)).value_or(0)};
  }

  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t offset = 0;
  std::string device;
  uint64_t inode = 0;
};

// How far the same part of the same file is from `address` in another process, if that has it.
std::optional<uint64_t> FindShift(uint64_t address, uint32_t pid) {
  MappedFile own;
  ForEachLine("/proc/thread-self/maps", [&](std::string_view line) {
    MappedFile each = MappedFile::Parse(line);
    if (address >= each.start && address < each.end) own = std::move(each);
  });
  std::optional<uint64_t> shift;
  if (own.inode == 0) return shift;
  ForEachLine(absl::StrCat("/proc/", pid, "/maps").c_str(), [&](std::string_view line) {
    const MappedFile each = MappedFile::Parse(line);
    if (each.inode == own.inode && each.device == own.device && each.offset == own.offset) {
      shift = each.start - own.start;
    }
  });
  return shift;
}

}  // namespace

bool AwaitsLoaderWorker(std::string_view frames) {
  return FindFrameEnd(frames, "_try_get_data (", "dataloader.py:") != std::string_view::npos;
}

// A fork server stands between a process and the workers that it starts that way.
bool LoaderWorkers::IsDescendant(const Process& process) const {
  const auto parent = processes_.find(process.parent);
  return std::cmp_equal(process.parent, getpid()) ||
         (parent != processes_.end() && std::cmp_equal(parent->second.parent, getpid()));
}

std::vector<uint32_t> LoaderWorkers::List() {
  std::vector<uint32_t> workers;
  const PythonThreadReader* reader = CurrentPythonThreadReader();
  if (reader == nullptr) return workers;
  char buffer[512];
  const auto read = [&buffer](uint32_t pid, const char* file) {
    return ReadProcFile(absl::StrCat("/proc/", pid, file).c_str(), buffer);
  };
  std::map<uint32_t, Process> listed;
  for (const uint32_t pid : ListProcesses()) {
    if (auto known = processes_.extract(pid)) {
      listed.insert(std::move(known));
    } else {
      listed[pid].parent = NumberAfter(read(pid, "/status"), "PPid:").value_or(0);
    }
  }
  processes_ = std::move(listed);
  for (auto& [pid, process] : processes_) {
    // A worker takes its name some time after it starts.
    if (!process.shift && IsDescendant(process) &&
        read(pid, "/comm").starts_with(trace::kLoaderWorkerName)) {
      process.shift = FindShift(reader->anchor(), pid);
    }
    if (process.shift) workers.push_back(pid);
  }
  return workers;
}

std::string LoaderWorkers::ReadFetch(uint32_t pid, FrameLine line) {
  const std::optional<uint64_t> shift = processes_[pid].shift;
  if (!shift) return "";
  const MemoryCopier copier{
      .file = open(absl::StrCat("/proc/", pid, "/mem").c_str(), O_RDONLY | O_CLOEXEC)};
  if (copier.file < 0) return "";
  char text[kFetchRoom];
  const std::string_view frames(
      text,
      CurrentPythonThreadReader()->write_other(copier, pid, *shift, line, text, sizeof text).bytes);
  close(copier.file);
  // Further out, a forked worker has the frames of its parent.
  const size_t end = FindFrameEnd(frames, "fetch (", "fetch.py:");
  return end != std::string_view::npos ? std::string(frames.substr(0, end + 1)) : "";
}

}  // namespace profctl::agent
