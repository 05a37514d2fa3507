#include "trace/import/tensorflow/message_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"

namespace profctl::trace {
namespace {

constexpr size_t kBlockBytes = 256 << 10;
constexpr size_t kMaxHeldBytes = 8 << 20;
constexpr size_t kUnpackedLeadingBytes = 4096;
// As for Chrome JSON, in chrome/text_stream.cc.
constexpr uint64_t kMaxRatio = 500;
constexpr uint64_t kAnyRatioBytes = 64 << 20;

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

File MakeScratch(const std::string& folder) {
  std::string path = folder + "/.profctl-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) return {nullptr, std::fclose};
  unlink(path.c_str());
  return {fdopen(descriptor, "w+"), std::fclose};
}

absl::Status TooLarge(const std::string& path) {
  return absl::OutOfRangeError(absl::StrCat(
      path, " holds more than 2 GiB, which is the limit of a protobuf; record for a shorter time"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<MessageFile>> MessageFile::Open(const std::string& path,
                                                               const std::string& folder) {
  std::error_code error;
  if (std::filesystem::file_size(path, error) > kMaxBytes && !error) return TooLarge(path);
  // It passes a plain file through.
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> input(gzopen(path.c_str(), "rbe"), gzclose);
  const auto cannot_read = [&] { return absl::ErrnoToStatus(errno, "cannot read " + path); };
  const auto cannot_copy = [&] {
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot copy ", path, " into ", folder));
  };
  if (input == nullptr) return cannot_read();
  std::unique_ptr<MessageFile> file(new MessageFile);
  std::string& held = file->held_;
  File scratch(nullptr, std::fclose);
  uint64_t size = 0;
  for (std::string block(kBlockBytes, '\0');;) {
    const int count = gzread(input.get(), block.data(), kBlockBytes);
    if (count <= 0) break;
    size += count;
    if (size > kMaxBytes) return TooLarge(path);
    if (size > kAnyRatioBytes && std::cmp_greater(size / kMaxRatio, gzoffset(input.get()))) {
      return absl::OutOfRangeError(
          absl::StrCat(path, " unpacks to more than the limit of ", kMaxRatio,
                       " times its size; if it is a trace, gunzip it first"));
    }
    held.append(block, 0, count);
    if (size <= kMaxHeldBytes) continue;
    if (scratch == nullptr) scratch = MakeScratch(folder);
    if (scratch == nullptr || std::fwrite(held.data(), held.size(), 1, scratch.get()) != 1) {
      return cannot_copy();
    }
    held.clear();
  }
  int state = Z_OK;
  gzerror(input.get(), &state);
  if (state == Z_ERRNO) return cannot_read();
  file->damaged_ = state != Z_OK;
  if (scratch == nullptr) return file;
  if (std::fflush(scratch.get()) != 0) return cannot_copy();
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

std::string UnpackLeading(std::string_view leading) {
  if (!leading.starts_with("\x1f\x8b")) return std::string(leading);
  constexpr int kGzipWindowBits = 16 + MAX_WBITS;
  std::string unpacked(kUnpackedLeadingBytes, '\0');
  z_stream stream{};
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(leading.data()));
  stream.avail_in = leading.size();
  stream.next_out = reinterpret_cast<Bytef*>(unpacked.data());
  stream.avail_out = unpacked.size();
  if (inflateInit2(&stream, kGzipWindowBits) != Z_OK) return "";
  inflate(&stream, Z_SYNC_FLUSH);
  unpacked.resize(stream.total_out);
  inflateEnd(&stream);
  return unpacked;
}

}  // namespace profctl::trace
