// The choices that mutations make. The same seed gives the same ones with any standard library.

#ifndef PROFCTL_TESTS_FUZZ_RANDOM_H_
#define PROFCTL_TESTS_FUZZ_RANDOM_H_

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <random>

namespace profctl::fuzz {

class Random {
 public:
  explicit Random(uint64_t seed) : bits_(seed) {}

  uint64_t Bits() { return bits_(); }
  size_t Below(size_t count) { return bits_() % count; }
  bool OneIn(size_t count) { return Below(count) == 0; }

  // `items` is not empty.
  template <typename Items>
  auto& Among(Items& items) {
    return items[Below(std::size(items))];
  }

 private:
  std::mt19937_64 bits_;
};

}  // namespace profctl::fuzz

#endif  // PROFCTL_TESTS_FUZZ_RANDOM_H_
