// Finds the first steps that are whole on every worker, while their chunks arrive. Step numbers may
// start again with each epoch.
// Not thread-safe.

#ifndef PROFCTL_CLIENT_CAPTURE_COMMON_STEPS_H_
#define PROFCTL_CLIENT_CAPTURE_COMMON_STEPS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "trace/chunk/chunk_decoder.h"

namespace profctl::client {

class CommonSteps {
 public:
  // On the worker's clock. An edge is absent where the worker lacks that step.
  struct Window {
    std::optional<int64_t> start_ns;
    std::optional<int64_t> end_ns;
  };

  // The first `skipped` common steps do not count.
  CommonSteps(size_t workers, size_t wanted, size_t skipped = 0);

  // Call this before the worker's first chunk. A step that began earlier is not whole.
  void Start(size_t worker, int64_t start_ns);
  // Returns false if it finds the chunk malformed.
  bool AddChunk(size_t index, std::string_view chunk);
  // Stops waiting for a worker. Harmless if repeated.
  void Remove(size_t index);

  // Once there are as many as wanted, they do not change.
  size_t count() const { return kept().size(); }
  bool complete() const { return count() == wanted_; }

  std::vector<int64_t> numbers() const;

  // Returns the worker's time from the first of the common steps to the last.
  Window WindowOf(size_t worker) const;

 private:
  using Key = std::pair<int64_t, int64_t>;  // An epoch and a number.
  struct Step {
    int64_t epoch;  // How often the worker's numbers had started again.
    int64_t number;
    int64_t start_ns;
    int64_t end_ns;
  };
  struct Worker {
    bool awaited = true;
    std::optional<trace::ChunkDecoder> decoder;
    std::vector<Step> steps;
    absl::flat_hash_map<Key, size_t> indices;  // Into `steps`.
    int64_t first_epoch = 0;                   // That of the first common step.
  };

  std::span<const Key> kept() const {
    return std::span(common_).subspan(std::min(skipped_, common_.size()));
  }
  Key KeyOf(const Worker& worker, const Step& step) const;
  bool Index(Worker& worker, size_t step);
  void AlignEpochs(const Key& first);
  void FindCommon();

  const size_t wanted_;
  const size_t skipped_;
  std::vector<Worker> workers_;
  size_t awaited_;
  // Workers may start on either side of an epoch's end, so epochs count only from the first common
  // step. Until then, steps are known by their numbers alone.
  bool aligned_ = false;
  absl::flat_hash_map<Key, size_t> holders_;  // How many awaited workers have each step.
  std::vector<Key> common_;                   // In order of time.
  trace::DecodedChunk decoded_;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_CAPTURE_COMMON_STEPS_H_
