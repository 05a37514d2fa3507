// Follows the frames of any thread state, innermost first, without the GIL.
//
//   FrameChain chain(layout, memory, thread_state);
//   while (const std::optional<Frame> frame = chain.Next()) {
//     const std::optional<Code> code = ReadCode(layout, memory, frame->code);
//     if (code && IsShown(layout, *frame, *code)) ...
//   }

#ifndef PROFCTL_PYTHON_FRAMES_FRAME_CHAIN_H_
#define PROFCTL_PYTHON_FRAMES_FRAME_CHAIN_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "python/frames/layout.h"
#include "python/frames/memory.h"

namespace profctl::frames {

struct Frame {
  uint64_t code = 0;  // In a frame of the interpreter's own, it may be another kind of object.
  int64_t instruction = 0;  // An index, and -1 before the first.
};

// The strings and the table are addresses of objects.
struct Code {
  uint64_t name = 0;
  uint64_t qualified_name = 0;
  uint64_t file = 0;
  uint64_t line_table = 0;
  int32_t first_line = 0;
  int32_t first_traceable = 0;
};

template <typename Memory>
uint64_t InnermostFrame(const Layout& layout, Memory& memory, uint64_t thread_state) {
  const auto found = Load<uint64_t>(memory, thread_state + layout.thread_frame);
  if (!layout.holder_frame || found == 0) return found;
  return Load<uint64_t>(memory, found + *layout.holder_frame);
}

template <typename Memory>
class FrameChain {
 public:
  FrameChain(const Layout& layout, Memory& memory, uint64_t thread_state)
      : layout_(layout), memory_(memory), next_(InnermostFrame(layout, memory, thread_state)) {}

  std::optional<Frame> Next() {
    if (whole() || ++count_ > kMaxFrames) return std::nullopt;
    const size_t last =
        std::max({layout_.frame_code, layout_.frame_previous, layout_.frame_instruction});
    const char* fields = memory_.View(next_, last + sizeof(uint64_t));
    if (fields == nullptr) return std::nullopt;
    last_ = next_;
    next_ = Field<uint64_t>(fields, layout_.frame_previous);
    const uint64_t code = Field<uint64_t>(fields, layout_.frame_code) & ~kReferenceFlags;
    if (!layout_.inline_instructions) {
      return Frame{code, Field<int32_t>(fields, layout_.frame_instruction)};
    }
    const auto offset = static_cast<int64_t>(Field<uint64_t>(fields, layout_.frame_instruction) -
                                             code - layout_.code_bytes);
    return Frame{code, offset / int64_t{kInstructionBytes}};
  }

  // Whether the outermost frame has been given.
  bool whole() const { return next_ == 0; }

  // The address of the frame that was given last, or 0.
  uint64_t last() const { return last_; }

 private:
  static constexpr size_t kMaxFrames = 4096;  // A half-written chain can form a cycle.

  const Layout& layout_;
  Memory& memory_;
  uint64_t next_;
  uint64_t last_ = 0;
  size_t count_ = 0;
};

// Nothing if no code object is there.
template <typename Memory>
std::optional<Code> ReadCode(const Layout& layout, Memory& memory, uint64_t address) {
  if (address == 0 || Load<uint64_t>(memory, address + kObjectType) != layout.code_type) {
    return std::nullopt;
  }
  const auto object = [&](size_t offset) { return Load<uint64_t>(memory, address + offset); };
  const auto number = [&](size_t offset) { return Load<int32_t>(memory, address + offset); };
  return Code{
      .name = object(layout.code_name),
      .qualified_name = object(layout.code_qualified_name),
      .file = object(layout.code_file),
      .line_table = object(layout.code_line_table),
      .first_line = number(layout.code_first_line),
      .first_traceable = layout.inline_instructions ? number(layout.code_first_traceable) : 0};
}

// Python hides a frame that is still being set up. Its shim frames always look like that.
inline bool IsShown(const Layout& layout, const Frame& frame, const Code& code) {
  return !layout.inline_instructions || frame.instruction >= code.first_traceable;
}

}  // namespace profctl::frames

#endif  // PROFCTL_PYTHON_FRAMES_FRAME_CHAIN_H_
