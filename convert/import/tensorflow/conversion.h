// What has been read from one of TensorFlow's messages: workers, their events, and what was left
// out. Times are nanoseconds since the Unix epoch, where the message says as much.
//
//   Conversion conversion(folder, [] { return true; });
//   absl::Status read = ReadXSpace(message, conversion);
//   conversion.Finish([&](uint32_t worker, std::string_view chunk) { ... });
//
// Not thread-safe.

#ifndef PROFCTL_CONVERT_IMPORT_TENSORFLOW_CONVERSION_H_
#define PROFCTL_CONVERT_IMPORT_TENSORFLOW_CONVERSION_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "convert/import/common/chunk_builder.h"
#include "trace/chunk/chunk_format.h"

namespace profctl::v1 {
class WorkerRecord;
}  // namespace profctl::v1

namespace profctl::trace {

struct ConvertedWorker {
  struct Step {
    int64_t number = 0;
    int64_t start_ns = 0;
    int64_t end_ns = 0;
  };

  void Cover(int64_t from_ns, int64_t to_ns);
  // All but the address and the status.
  void Describe(v1::WorkerRecord& record) const;

  std::string name;
  std::string host;
  std::string role;
  int32_t pid = 0;
  int32_t rank = -1;
  int32_t world_size = -1;
  int64_t start_ns = kMaxTimeNs;
  int64_t end_ns = -kMaxTimeNs;
  std::vector<Step> steps;
};

class Conversion {
 public:
  static constexpr size_t kMaxWorkers = 1 << 14;
  static constexpr size_t kMaxTracks = 1 << 18;

  // Scratch files go in `folder`. `pause` is called every few megabytes, and returns whether to go
  // on.
  Conversion(std::string folder, std::function<bool()> pause);

  // The readers of the formats call these.

  // Call this for each piece that is read. Reading should end once it has returned false.
  bool Advance(size_t bytes);
  // Refuses the whole message for having more than `limit` of `what`.
  void Exceed(size_t limit, std::string_view what);
  const absl::Status& status() const { return status_; }

  // Past its limit, each of these refuses the message and returns an earlier one.
  uint32_t AddWorker(ConvertedWorker worker);
  uint32_t AddTrack(LooseTrack track);
  ConvertedWorker& worker(uint32_t index) { return workers_[index]; }
  // Returns false if its times are bad.
  bool Add(const LooseEvent& event);
  void AddCategory(uint32_t category) { categories_ |= category; }

  void Note(std::string_view text);
  void Lose(std::string_view text);
  // These count things of one sort, such as "events without a name". The second makes a loss.
  void Skip(std::string_view what, uint64_t count = 1);
  void Drop(std::string_view what, uint64_t count = 1);

  // These are for the steps that follow the readers. The notes and losses are complete after
  // Finish.

  absl::Status Finish(absl::FunctionRef<void(uint32_t worker, std::string_view chunk)> write);

  const std::vector<ConvertedWorker>& workers() const { return workers_; }
  uint32_t categories() const { return categories_; }
  uint64_t events() const { return events_; }
  const std::vector<std::string>& notes() const { return notes_; }
  const std::vector<std::string>& losses() const { return losses_; }

 private:
  using Counts = std::map<std::string, uint64_t, std::less<>>;

  ChunkBuilder builder_;
  const std::function<bool()> pause_;
  size_t unpaused_bytes_ = 0;
  absl::Status status_;
  std::vector<ConvertedWorker> workers_;
  std::vector<LooseTrack> tracks_;
  uint32_t categories_ = 0;
  uint64_t events_ = 0;
  std::vector<std::string> notes_;
  std::vector<std::string> losses_;
  Counts skipped_;
  Counts dropped_;
};

// TensorFlow's name of an element type, such as "float", as trace/model/op_keys.h has it.
std::string_view ElementType(std::string_view name);

// Each fails, with words that can follow a file's name, if there is nothing to keep.
absl::Status ReadXSpace(std::string_view message, Conversion& conversion);
absl::Status ReadRunMetadata(std::string_view message, Conversion& conversion);

// These recognise a format from the first few kilobytes of a message.
bool BeginsXSpace(std::string_view leading);
bool BeginsRunMetadata(std::string_view leading);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_TENSORFLOW_CONVERSION_H_
