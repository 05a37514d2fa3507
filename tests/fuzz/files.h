// Whole files, to and from memory.

#ifndef PROFCTL_TESTS_FUZZ_FILES_H_
#define PROFCTL_TESTS_FUZZ_FILES_H_

#include <cstdio>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>

#include "tests/fuzz/require.h"

namespace profctl::fuzz {

inline std::string ReadFile(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  Require(file.is_open(), "can read", path);
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

inline void WriteFile(const std::string& path, std::string_view bytes) {
  // Some file systems wait for the disk where a file is overwritten.
  std::remove(path.c_str());
  std::ofstream file(path, std::ios::binary);
  Require((file << bytes).flush().good(), "can write", path);
}

}  // namespace profctl::fuzz

#endif  // PROFCTL_TESTS_FUZZ_FILES_H_
