// The processes of one job on one host, joined in a ring by Unix sockets. Errors are thrown.

#ifndef PROFCTL_EXAMPLES_DATA_PARALLEL_RING_H_
#define PROFCTL_EXAMPLES_DATA_PARALLEL_RING_H_

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace example {

class Ring {
 public:
  // Waits until both neighbours are there.
  Ring(const std::string& job, int rank, int size);
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring();

  // Replaces each value with its sum over all ranks. Returns false if a neighbour has gone.
  bool AllReduce(std::span<float> values);

 private:
  bool Exchange(std::span<const std::byte> out, std::span<std::byte> in) const;

  int rank_;
  int size_;
  int next_ = -1;
  int previous_ = -1;
  std::vector<float> received_;
};

}  // namespace example

#endif  // PROFCTL_EXAMPLES_DATA_PARALLEL_RING_H_
