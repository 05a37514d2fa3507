#include "convert/import/tensorflow/message_file.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "base/scratch_file.h"
#include "base/status_macros.h"
#include "convert/import/common/gzip_file.h"

namespace profctl::trace {
namespace {

constexpr size_t kMaxInMemoryBytes = 8 << 20;

absl::Status TooLarge(const std::string& path) {
  return absl::OutOfRangeError(absl::StrCat(
      path, " holds more than 2 GiB, which is the limit of a protobuf; record for a shorter time"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<MessageFile>> MessageFile::Open(const std::string& path,
                                                               const std::string& folder) {
  std::error_code error;
  if (std::filesystem::file_size(path, error) > kMaxBytes && !error) return TooLarge(path);
  ASSIGN_OR_RETURN(GzipFile input, GzipFile::Open(path));
  const auto cannot_copy = [&] {
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot copy ", path, " into ", folder));
  };
  std::unique_ptr<MessageFile> file(new MessageFile);
  std::string& held = file->held_;
  ScratchFile scratch(nullptr, std::fclose);
  for (;;) {
    const absl::StatusOr<std::string_view> piece = input.Read();
    if (!piece.ok()) {
      return absl::Status(piece.status().code(), absl::StrCat(path, " ", piece.status().message()));
    }
    if (piece->empty()) break;
    if (input.size() > kMaxBytes) return TooLarge(path);
    held += *piece;
    if (input.size() <= kMaxInMemoryBytes) continue;
    if (scratch == nullptr) scratch = MakeScratchFile(folder);
    if (scratch == nullptr || std::fwrite(held.data(), held.size(), 1, scratch.get()) != 1) {
      return cannot_copy();
    }
    held.clear();
  }
  file->damaged_ = !input.damage().empty();
  if (scratch == nullptr) return file;
  if (std::fflush(scratch.get()) != 0) return cannot_copy();
  const uint64_t size = input.size();
  const void* mapped = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(scratch.get()), 0);
  if (mapped == MAP_FAILED) return cannot_copy();
  file->mapped_ = {static_cast<const char*>(mapped), size};
  held.shrink_to_fit();
  return file;
}

MessageFile::~MessageFile() {
  if (!mapped_.empty()) munmap(const_cast<char*>(mapped_.data()), mapped_.size());
}

void MessageFile::Release() const {
  if (!mapped_.empty()) madvise(const_cast<char*>(mapped_.data()), mapped_.size(), MADV_DONTNEED);
}

}  // namespace profctl::trace
