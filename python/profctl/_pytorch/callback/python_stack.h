// Gives an operator the Python stack that called it.

#ifndef PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_PYTHON_STACK_H_
#define PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_PYTHON_STACK_H_

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

#include "profctl/c_api.h"

namespace profctl::pytorch {

class PythonStack {
 public:
  // Writes lines of "FILE:LINE FUNCTION", innermost first.
  using Writer = size_t (*)(char* out, size_t room);

  void Set(Writer writer, std::string torch_folder) {
    writer_ = writer;
    torch_folder_ = std::move(torch_folder);
  }

  bool readable() const { return writer_ != nullptr; }

  // The source is the innermost frame outside PyTorch. The stack has the job's frames, and of
  // PyTorch's only the innermost, since each module adds several that say nothing.
  void AddTo(profctl_span op) const {
    char lines[8192];
    char stack[kMaxStackBytes];
    size_t size = 0;
    bool has_source = false;
    std::string_view rest(lines, readable() ? writer_(lines, sizeof lines) : 0);
    for (size_t end = rest.find('\n'); end != std::string_view::npos; end = rest.find('\n')) {
      const std::string_view line = rest.substr(0, end + 1);
      rest.remove_prefix(line.size());
      const bool in_torch = line.compare(0, torch_folder_.size(), torch_folder_) == 0;
      if (!in_torch && !has_source) {
        const std::string_view source = line.substr(0, std::min(line.rfind(' '), end));
        profctl_op_source(op, {source.data(), source.size()});
        has_source = true;
      }
      if (in_torch && size > 0) continue;
      if (size + line.size() > sizeof stack) break;
      size += line.copy(stack + size, line.size());
    }
    if (size > 0) profctl_op_stack(op, {stack, size - 1});
  }

 private:
  static constexpr size_t kMaxStackBytes = 1024;  // The most that an argument holds.

  Writer writer_ = nullptr;
  std::string torch_folder_;
};

}  // namespace profctl::pytorch

#endif  // PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_PYTHON_STACK_H_
