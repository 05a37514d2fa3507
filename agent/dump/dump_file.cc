#include "agent/dump/dump_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <iterator>
#include <utility>

#include "agent/os/descriptor_table.h"
#include "agent/os/keeper.h"

namespace profctl::agent {
namespace {

constexpr size_t kSpareBytes = 128;
constexpr int kMaxNames = 1000;

void AppendNumber(std::string& out, int64_t number) {
  char digits[20];
  out.append(digits, std::to_chars(digits, std::end(digits), number).ptr - digits);
}

// Replaces strerror, which may allocate.
std::string_view Cause(int error) {
  switch (error) {
    case ENOSPC:
    case EDQUOT:
      return "the disk is full";
    case EFBIG:
      return "it is past the limit on a file's size";
    case EMFILE:
    case ENFILE:
      return "too many files are open";
    case ENOENT:
    case ENOTDIR:
      return "the folder is gone";
    case EACCES:
    case EROFS:
      return "the folder cannot be written";
    default:
      return "the file system failed";
  }
}

}  // namespace

DumpFile::DumpFile(std::string folder) : folder_(std::move(folder)) {
  path_.reserve(folder_.size() + kMaxStemBytes + kSpareBytes);
  partial_path_.reserve(path_.capacity());
  buffer_.reserve(kMaxRecordBytes + kSpareBytes);
  // The first long checksum allocates its tables, so compute one now, outside any signal handler.
  trace::AppendRecord(buffer_, {trace::RecordType::kChunk, 0, std::string(1024, ' ')});
}

void DumpFile::Begin(std::string_view stem, int64_t wall_ns) {
  ++activity_;
  mkdir(folder_.c_str(), 0777);
  error_ = EEXIST;
  // Creating the .partial file exclusively also reserves the final name.
  for (int count = 1; error_ == EEXIST && count <= kMaxNames; ++count) {
    path_.assign(folder_).append("/").append(stem.substr(0, kMaxStemBytes)).append("-");
    AppendNumber(path_, wall_ns / 1'000'000'000);
    path_.append("-");
    AppendNumber(path_, count);
    path_.append(".pctl");
    partial_path_.assign(path_).append(".partial");
    fd_ = open(partial_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    error_ = fd_ < 0 ? errno : 0;
    if (fd_ >= 0 && access(path_.c_str(), F_OK) == 0) {
      Discard();
      error_ = EEXIST;
    }
  }
  ++activity_;
  Write(preamble_);
}

void DumpFile::Add(trace::RecordType type, std::string_view payload) {
  buffer_.clear();
  trace::AppendRecord(buffer_, {type, 0, payload});
  Write(buffer_);
}

void DumpFile::Write(std::string_view bytes) {
  ++activity_;
  while (error_ == 0 && !bytes.empty()) {
    const ssize_t written = write(fd_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) error_ = errno;
    if (written > 0) bytes.remove_prefix(written);
  }
  ++activity_;
}

void DumpFile::Finish() {
  Add(trace::RecordType::kFooter, "");
  ++activity_;
  // A network file system may report a full disk only at the close.
  if (error_ == 0 && (close(std::exchange(fd_, -1)) != 0 ||
                      std::rename(partial_path_.c_str(), path_.c_str()) != 0)) {
    error_ = errno;
    unlink(partial_path_.c_str());
  }
  if (error_ != 0) {
    Discard();
    ReportFailure();
  }
  ++activity_;
}

void DumpFile::Discard() {
  if (fd_ < 0) return;
  close(std::exchange(fd_, -1));
  unlink(partial_path_.c_str());
}

void DumpFile::ReportFailure() {
  buffer_.assign("profctl: cannot write ").append(path_).append(": ").append(Cause(error_));
  buffer_.append(" (errno ");
  AppendNumber(buffer_, error_);
  buffer_.append(")\n");
  const auto print = [this] {
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, buffer_.data(), buffer_.size());
  };
  if (HasOwnTable()) {
    RunOnKeeper(print);
  } else {
    print();
  }
}

}  // namespace profctl::agent
