// Random numbers that are a function of their keys, so that two runs of a job can share their noise
// whatever order they draw it in.
//
//   const double jitter = Rng(seed).For(rank).For(step).Normal();

#ifndef PROFCTL_TESTS_SUPPORT_RNG_H_
#define PROFCTL_TESTS_SUPPORT_RNG_H_

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <string_view>

namespace profctl::testing {

class Rng {
 public:
  explicit Rng(uint64_t seed) : bits_(Mix(seed)) {}

  Rng For(uint64_t key) const { return Rng(bits_ ^ (key * 0xd1342543de82ef95)); }
  Rng For(std::string_view key) const {
    Rng rng = *this;
    for (const char letter : key) rng = rng.For(static_cast<uint64_t>(letter));
    return rng;
  }

  int Below(size_t count) const { return static_cast<int>(bits_ % count); }
  double Uniform(double low = 0, double high = 1) const {
    return low + (high - low) * static_cast<double>(bits_ >> 11) * 0x1p-53;
  }
  double LogUniform(double low, double high) const { return low * std::pow(high / low, Uniform()); }
  // A sum of four uniform numbers, with a mean of 0 and a deviation of 1.
  double Normal() const {
    uint64_t sum = 0;
    for (int shift = 0; shift < 64; shift += 16) sum += (bits_ >> shift) & 0xffff;
    return (static_cast<double>(sum) / 0xffff - 2) * std::numbers::sqrt3;
  }

 private:
  // SplitMix64's step.
  static uint64_t Mix(uint64_t bits) {
    bits += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  uint64_t bits_;
};

}  // namespace profctl::testing

#endif  // PROFCTL_TESTS_SUPPORT_RNG_H_
