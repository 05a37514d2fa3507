// The distinct stacks of a capture's wall samples, each cut down to the frames that a person would
// name. Memory is bounded, and stacks past the bound have no frames. Not thread-safe.

#ifndef PROFCTL_ANALYSIS_MODEL_STACKS_H_
#define PROFCTL_ANALYSIS_MODEL_STACKS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace profctl::analysis {

class Stacks {
 public:
  // A line of a Python function, or a native function.
  struct Line {
    std::string text;
    uint32_t function;  // The same for all lines of one function.
    bool is_python;
    bool is_library;  // In a package that the user has installed.
  };

  // What the frames inside the job's innermost one are part of.
  enum class Leaf : uint8_t { kOther, kPyTorch, kProcessPool, kEventLoop };

  struct Stack {
    // Outermost first, without the frames of PyTorch, the standard library and other runtimes.
    std::vector<uint32_t> lines;
    Leaf leaf = Leaf::kOther;
    bool is_whole = false;
    bool awaits_loader = false;  // It waits for a DataLoader's worker.
  };

  uint32_t Intern(std::string_view text);

  const Stack& stack(uint32_t id) const { return stacks_[id]; }
  const Line& line(uint32_t id) const { return lines_[id]; }
  size_t stack_count() const { return stacks_.size(); }
  size_t line_count() const { return lines_.size(); }
  size_t function_count() const { return function_ids_.size(); }

 private:
  std::vector<Stack> stacks_{1};  // The first has no frames.
  std::vector<Line> lines_;
  absl::flat_hash_map<size_t, uint32_t> stack_ids_;  // By a hash of the text.
  absl::flat_hash_map<std::string, uint32_t> line_ids_;
  absl::flat_hash_map<size_t, uint32_t> function_ids_;  // By a hash of the name and the file.
  size_t bytes_ = 0;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_MODEL_STACKS_H_
