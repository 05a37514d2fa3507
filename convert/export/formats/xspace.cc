// TensorFlow's XSpace. One pass measures, and a second writes each event in its place.

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/scratch_file.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "convert/export/formats.h"
#include "convert/export/tensorflow/xspace_writer.h"

namespace profctl::trace {
namespace {

constexpr uint64_t kMaxInMemoryBytes = 16 << 20;
constexpr size_t kXSpaceRunBytes = 1 << 20;

absl::Status TooLarge() {
  return absl::OutOfRangeError(
      "this XSpace is too large: protobuf cannot read a message past its 2 GB limit; slice the "
      "capture with --ranks or --from/--to, or use --format perfetto, which has no limit");
}

// Room for the XSpace. A large one is in an unnamed file, so that it need not stay in memory.
class Room {
 public:
  explicit Room(size_t size) : size_(size) {}
  Room(const Room&) = delete;
  Room& operator=(const Room&) = delete;
  ~Room() {
    if (data_ != MAP_FAILED) munmap(data_, size_);
  }

  absl::Status Reserve() {
    constexpr int kAccess = PROT_READ | PROT_WRITE;
    if (size_ <= kMaxInMemoryBytes) {
      data_ = mmap(nullptr, size_, kAccess, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
      return data_ != MAP_FAILED ? absl::OkStatus() : absl::ResourceExhaustedError("out of memory");
    }
    std::error_code unusable;
    const std::string folder = std::filesystem::temp_directory_path(unusable);
    const ScratchFile file = unusable ? ScratchFile(nullptr, std::fclose) : MakeScratchFile(folder);
    int error = unusable ? unusable.value() : errno;
    if (file != nullptr) {
      // A full disk would otherwise be a SIGBUS later.
      error = posix_fallocate(fileno(file.get()), 0, static_cast<off_t>(size_));
      if (error == 0) data_ = mmap(nullptr, size_, kAccess, MAP_SHARED, fileno(file.get()), 0);
      if (error == 0 && data_ == MAP_FAILED) error = errno;
    }
    if (error == 0) return absl::OkStatus();
    return absl::ErrnoToStatus(
        error, absl::StrCat("set TMPDIR to a folder with room for ", FormatBytes(size_),
                            ", which this XSpace needs"));
  }

  char* data() const { return static_cast<char*>(data_); }

  // The mapping is shared, so its pages keep their contents.
  void Unload() const {
    if (size_ > kMaxInMemoryBytes) madvise(data_, size_, MADV_DONTNEED);
  }

 private:
  const size_t size_;
  void* data_ = MAP_FAILED;
};

}  // namespace

absl::Status WriteXSpace(CaptureReader& reader, const Selection& selection, ExportStream& out) {
  const CaptureInfo& info = reader.info();
  if (std::min(info.duration_ns, selection.to_ns) > xspace::kMaxOffsetNs) {
    return absl::OutOfRangeError(
        "an XSpace cannot hold times past 100 days; slice the capture with --to, or use --format "
        "perfetto");
  }
  XSpaceWriter writer(kMaxXSpaceBytes);
  RETURN_IF_ERROR(reader.Read(selection, [&writer](const EventBatch& batch) {
    writer.Measure(batch);
    return writer.left_out() == 0 ? absl::OkStatus() : TooLarge();
  }));

  std::vector<size_t> workers;
  for (size_t i = 0; i < info.workers.size(); ++i) {
    if (selection.Includes(i) && info.workers[i].recorded) workers.push_back(i);
  }
  const uint64_t size = writer.Plan(info, workers, ListLosses(info));
  if (size > kMaxXSpaceBytes) return TooLarge();

  Room room(size);
  RETURN_IF_ERROR(room.Reserve());
  writer.Place(room.data());
  RETURN_IF_ERROR(reader.Read(selection, [&](const EventBatch& batch) {
    writer.Write(batch);
    room.Unload();
    return absl::OkStatus();
  }));
  if (!writer.IsWhole()) {
    return absl::DataLossError("the capture changed while it was read; export it again");
  }
  for (size_t start = 0; start < size && out.status().ok(); start += kXSpaceRunBytes) {
    out.Write(std::string_view(room.data(), size).substr(start, kXSpaceRunBytes));
    room.Unload();
  }
  return out.status();
}

}  // namespace profctl::trace
