// Reads the kernel's text files. No descriptor outlives a call, and nothing here is a cancellation
// point.
//
//   char buffer[512];
//   NumberAfter(ReadProcFile("/proc/self/io", buffer), "read_bytes:");

#ifndef PROFCTL_AGENT_OS_PROC_FILE_H_
#define PROFCTL_AGENT_OS_PROC_FILE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"

namespace profctl::agent {

// As much of a short file as fits. Empty if it cannot be read. It does not allocate.
std::string_view ReadProcFile(const char* path, std::span<char> buffer);

// For a file of any length. False if it cannot be read to its end.
bool ForEachLine(const char* path, absl::FunctionRef<void(std::string_view)> visit);

// Takes the first word off `text`.
std::string_view TakeWord(std::string_view& text);

std::optional<uint64_t> ParseNumber(std::string_view word, int base = 10);

// The number in the word at `index`, counted from 0.
std::optional<uint64_t> NumberAt(std::string_view text, size_t index);

// The second word of the line whose first is `key`. Empty if there is none.
std::string_view WordAfter(std::string_view text, std::string_view key);

inline std::optional<uint64_t> NumberAfter(std::string_view text, std::string_view key) {
  return ParseNumber(WordAfter(text, key));
}

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_OS_PROC_FILE_H_
