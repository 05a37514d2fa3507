// What the docs' C++ leaves to the reader.

#ifndef PROFCTL_TESTS_DOCS_PRELUDE_H_
#define PROFCTL_TESTS_DOCS_PRELUDE_H_

#include <profctl/profctl.h>
#include <unistd.h>

#include <cstdint>
#include <iostream>
#include <utility>
#include <vector>

struct Matrix {
  int rows() const { return 2; }
  std::vector<int64_t> shape() const { return {2, 4}; }
  const void* data() const { return this; }
  uint64_t bytes() const { return 32; }
};

struct Pool {
  template <typename Task>
  void Run(Task task) const {
    task();
  }
};

inline const Matrix a, product;
inline const Pool pool;
inline const std::vector<int> batch(8);
inline const int64_t id = 7, m = 2, k = 3, n = 4;

inline void Forward() { usleep(1000); }
inline void AllReduce() { usleep(1000); }
inline void Answer() {}
inline void Multiply() {}
inline void Train() { PROFCTL_SPAN("train"); }

#endif  // PROFCTL_TESTS_DOCS_PRELUDE_H_
