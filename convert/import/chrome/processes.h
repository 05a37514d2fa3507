// A trace's processes and tracks, and the workers that they make. Names may come anywhere in a
// file, so events get numbers at once and the numbers get their meaning at the end.
// Not thread-safe.

#ifndef PROFCTL_CONVERT_IMPORT_CHROME_PROCESSES_H_
#define PROFCTL_CONVERT_IMPORT_CHROME_PROCESSES_H_

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "convert/import/chrome/preamble.h"
#include "convert/import/common/chunk_builder.h"
#include "trace/chunk/chunk_format.h"
#include "trace/model/gpu.h"

namespace profctl::trace::chrome {

struct TraceWorker {
  std::string name;
  std::string host;
  int32_t pid = 0;
  std::optional<int32_t> rank;
  int64_t start_ns = kMaxTimeNs;
  int64_t end_ns = -kMaxTimeNs;
};

// TensorFlow's Timeline makes a process of each device of each task.
struct TimelineDevice {
  std::string task;  // Empty for a device that does not say, which belongs to the first task.
  std::optional<GpuStream> stream;
  bool copies = false;
  bool repeats = false;  // It holds what is on every stream once more.
};

class Processes {
 public:
  // Ids are text, and all spellings of a number are one id. Past a limit these return another's
  // number, and status() fails.
  uint32_t Process(std::string_view pid);
  uint32_t Thread(uint32_t process, std::string_view tid);
  // Returns a track for events that need not nest with the thread's spans.
  uint32_t Beside(uint32_t thread, std::string_view label);
  uint32_t Lane(uint32_t process, std::string_view label);
  uint32_t Stream(uint32_t process, GpuStream stream);
  uint32_t WholeProcess(uint32_t process);

  void NameProcess(uint32_t process, std::string_view name);
  void NameThread(uint32_t thread, std::string_view name);
  // Widens the process's window.
  void Cover(uint32_t track, int64_t start_ns, int64_t end_ns);

  // These need the process's name, which Timeline writes before any event.
  const std::optional<TimelineDevice>& DeviceOf(uint32_t process) const {
    return processes_[process].device;
  }
  bool RepeatsStreams(uint32_t process) const;

  const absl::Status& status() const { return status_; }

  // Call this once the file is read. The result is empty if there was no event.
  std::vector<TraceWorker> MakeWorkers(const Preamble& preamble, std::string_view file_name);
  // Call these two after the workers are made.
  uint32_t WorkerOf(uint32_t track) const { return processes_[rows_[track].process].worker; }
  std::vector<LooseTrack> MakeTracks(const Preamble& preamble, int64_t slack_ns) const;

 private:
  enum class Type : uint8_t { kThread, kBeside, kLane, kStream, kWholeProcess };

  struct ProcessRow {
    std::string id;
    std::string name;
    int64_t start_ns = kMaxTimeNs;
    int64_t end_ns = -kMaxTimeNs;
    uint64_t thread_events = 0;
    uint32_t worker = 0;
    std::optional<TimelineDevice> device;
  };
  struct Row {
    uint32_t process = 0;
    Type type = Type::kThread;
    uint64_t number = 0;  // A stream's track id, or the thread that it is beside.
    std::string label;    // A thread's id.
    std::string name;
  };

  uint32_t FindRow(uint32_t process, Type type, uint64_t number, std::string_view label);
  std::vector<TraceWorker> MakeTasks(std::span<ProcessRow* const> used) const;
  static LooseTrack DescribeThread(const Row& row, const Preamble& preamble);

  std::vector<ProcessRow> processes_;
  std::vector<Row> rows_;
  absl::flat_hash_map<std::string, uint32_t> process_numbers_;
  absl::flat_hash_map<std::string, uint32_t> row_numbers_;
  // The tasks that have a device for a single stream, and whether it is one of copies.
  std::set<std::pair<std::string, bool>> streamed_;
  std::string first_task_;
  std::string key_;
  absl::Status status_;
};

}  // namespace profctl::trace::chrome

#endif  // PROFCTL_CONVERT_IMPORT_CHROME_PROCESSES_H_
