#include "agent/os/proc_file.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <string>

namespace profctl::agent {
namespace {

// A file that is read with raw system calls, which are not cancellation points.
class File {
 public:
  explicit File(const char* path)
      : descriptor_(syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    if (descriptor_ >= 0) syscall(SYS_close, descriptor_);
  }

  int64_t Read(std::span<char> buffer) const {
    return descriptor_ < 0 ? -1 : syscall(SYS_read, descriptor_, buffer.data(), buffer.size());
  }

 private:
  int64_t descriptor_;
};

}  // namespace

std::string_view ReadProcFile(const char* path, std::span<char> buffer) {
  return {buffer.data(), static_cast<size_t>(std::max<int64_t>(File(path).Read(buffer), 0))};
}

bool ForEachLine(const char* path, absl::FunctionRef<void(std::string_view)> visit) {
  const File file(path);
  char buffer[4096];
  std::string pending;
  for (;;) {
    const int64_t bytes = file.Read(buffer);
    if (bytes <= 0) return bytes == 0;
    pending.append(buffer, bytes);
    size_t start = 0;
    for (size_t end = 0; (end = pending.find('\n', start)) != std::string::npos; start = end + 1) {
      visit(std::string_view(pending).substr(start, end - start));
    }
    pending.erase(0, start);
  }
}

std::string_view TakeWord(std::string_view& text) {
  constexpr std::string_view kSpaces = " \t\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  const std::string_view word = text.substr(0, text.find_first_of(kSpaces));
  text.remove_prefix(word.size());
  return word;
}

std::optional<uint64_t> ParseNumber(std::string_view word, int base) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number, base);
  if (error != std::errc() || end != word.end()) return std::nullopt;
  return number;
}

std::optional<uint64_t> NumberAt(std::string_view text, size_t index) {
  for (; index > 0; --index) TakeWord(text);
  return ParseNumber(TakeWord(text));
}

std::string_view WordAfter(std::string_view text, std::string_view key) {
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.starts_with(key) && TakeWord(line) == key) return TakeWord(line);
  }
  return {};
}

}  // namespace profctl::agent
