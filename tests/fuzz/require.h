// How a fuzz target says that a promise is broken.

#ifndef PROFCTL_TESTS_FUZZ_REQUIRE_H_
#define PROFCTL_TESTS_FUZZ_REQUIRE_H_

#include <cstdlib>
#include <iostream>
#include <string_view>

namespace profctl::fuzz {

inline void Require(bool holds, std::string_view promise, std::string_view detail = "") {
  if (holds) return;
  std::cerr << "broken: " << promise << ' ' << detail << '\n';
  std::abort();
}

}  // namespace profctl::fuzz

#endif  // PROFCTL_TESTS_FUZZ_REQUIRE_H_
