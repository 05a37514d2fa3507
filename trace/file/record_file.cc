#include "trace/file/record_file.h"

#include <sys/stat.h>

#include <bit>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "trace/model/limits.h"

namespace profctl::trace {
namespace {

static_assert(std::endian::native == std::endian::little, "the file's numbers are little-endian");

// The high bit and the line ends show a transfer that treated the file as text.
constexpr std::string_view kMagic = "\x89PCTL\r\n\x1a";
constexpr size_t kPreambleBytes = kMagic.size() + 4;
// Payload length, type, worker, checksum.
constexpr size_t kHeadBytes = 4 + 1 + 4 + 4;
constexpr size_t kChecksumOffset = kHeadBytes - 4;

void AppendUint32(std::string& out, uint32_t value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

uint32_t Uint32At(std::string_view bytes, size_t offset) {
  uint32_t value = 0;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

uint32_t Checksum(std::string_view head, std::string_view payload) {
  return static_cast<uint32_t>(
      absl::ExtendCrc32c(absl::ComputeCrc32c(head.substr(0, kChecksumOffset)), payload));
}

absl::Status CheckPreamble(const std::string& path, std::string_view preamble) {
  if (preamble.empty()) return absl::InvalidArgumentError(absl::StrCat(path, " is empty"));
  if (!kMagic.starts_with(preamble.substr(0, kMagic.size()))) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " is not a capture file; `profctl capture` writes those"));
  }
  if (preamble.size() < kPreambleBytes) {
    return absl::DataLossError(absl::StrCat(path, " is cut short before its first record"));
  }
  const uint32_t version = Uint32At(preamble, kMagic.size());
  if (version == 0) return absl::DataLossError(absl::StrCat(path, " is corrupt: its version is 0"));
  if (version > kFormatVersion) {
    return absl::UnimplementedError(absl::StrCat(
        path, " has format version ", version, ", from a newer profctl; this one reads up to ",
        "version ", kFormatVersion, ", so upgrade it to open the file"));
  }
  return absl::OkStatus();
}

}  // namespace

std::string FilePreamble() {
  std::string preamble(kMagic);
  AppendUint32(preamble, kFormatVersion);
  return preamble;
}

void AppendRecord(std::string& out, const Record& record) {
  const size_t start = out.size();
  AppendUint32(out, record.payload.size());
  out.push_back(static_cast<char>(record.type));
  AppendUint32(out, record.worker);
  AppendUint32(out, Checksum(std::string_view(out).substr(start), record.payload));
  out.append(record.payload);
}

absl::StatusOr<RecordReader> RecordReader::Open(const std::string& path) {
  const std::string cannot_read = absl::StrCat("cannot read ", path);
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return absl::ErrnoToStatus(errno, cannot_read);
  if (S_ISDIR(status.st_mode)) return absl::ErrnoToStatus(EISDIR, cannot_read);
  if (!S_ISREG(status.st_mode)) {
    return absl::InvalidArgumentError(
        absl::StrCat(cannot_read, ": a capture is read twice, so it must be a regular file"));
  }
  File file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (file == nullptr) return absl::ErrnoToStatus(errno, cannot_read);
  RecordReader reader(std::move(file));
  std::string preamble;
  reader.Fill(kPreambleBytes, preamble);
  RETURN_IF_ERROR(CheckPreamble(path, preamble));
  reader.Rewind();
  return reader;
}

RecordReader::RecordReader(File file) : file_(std::move(file)) {}

void RecordReader::Rewind() {
  offset_ = kPreambleBytes;
  damage_.clear();
  if (std::fseek(file_.get(), kPreambleBytes, SEEK_SET) != 0) damage_ = "cannot be read again";
}

bool RecordReader::Fill(size_t size, std::string& bytes) {
  bytes.resize(size);
  bytes.resize(std::fread(bytes.data(), 1, size, file_.get()));
  if (bytes.size() == size) return true;
  damage_ = std::ferror(file_.get()) != 0
                ? absl::StrCat("cannot be read (", std::generic_category().message(errno), ")")
                : "is cut short";
  return false;
}

std::optional<Record> RecordReader::Next() {
  if (!damage_.empty()) return std::nullopt;
  if (!Fill(kHeadBytes, head_)) {
    if (head_.empty() && std::ferror(file_.get()) == 0) damage_.clear();
    return std::nullopt;
  }
  const uint32_t size = Uint32At(head_, 0);
  if (size <= kMaxPayloadBytes && !Fill(size, payload_)) return std::nullopt;
  if (size > kMaxPayloadBytes || Checksum(head_, payload_) != Uint32At(head_, kChecksumOffset)) {
    damage_ = "is corrupt";
    return std::nullopt;
  }
  offset_ += kHeadBytes + size;
  return Record{static_cast<RecordType>(head_[4]), Uint32At(head_, 5), payload_};
}

}  // namespace profctl::trace
