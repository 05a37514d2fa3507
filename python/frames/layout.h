// Where this interpreter keeps what a stack is read from. The limited API hides all of it, and it
// moves from version to version, so calibration.h finds it at run time. Offsets are in bytes.

#ifndef PROFCTL_PYTHON_FRAMES_LAYOUT_H_
#define PROFCTL_PYTHON_FRAMES_LAYOUT_H_

#include <cstddef>
#include <cstdint>
#include <optional>

namespace profctl::frames {

// Fixed by the stable ABI.
inline constexpr size_t kObjectType = 8;
inline constexpr size_t kObjectSize = 16;

// Since 3.14 a frame's references have flags in their low bits.
inline constexpr uint64_t kReferenceFlags = 3;
inline constexpr size_t kInstructionBytes = 2;

struct Layout {
  // In a thread state: the innermost frame or, in 3.11 and 3.12, a structure that points to it.
  size_t thread_frame = 0;
  std::optional<size_t> holder_frame;

  size_t frame_code = 0;
  size_t frame_previous = 0;
  size_t frame_instruction = 0;

  // Since 3.11. The instructions follow the code object's fields, a frame points into them, and the
  // line table has a new format. In 3.10 a frame holds an index.
  bool inline_instructions = false;

  uint64_t code_type = 0;  // The address of the code type.
  size_t code_bytes = 0;   // The size of a code object's fixed fields.
  size_t code_name = 0;
  size_t code_qualified_name = 0;  // In 3.10, the name again.
  size_t code_file = 0;
  size_t code_first_line = 0;
  size_t code_line_table = 0;
  size_t code_first_traceable = 0;  // Only with inline instructions.

  size_t ascii_data = 0;
  size_t text_data = 0;  // In a non-ASCII string: its characters, or a pointer to them.
  size_t bytes_data = 0;
};

}  // namespace profctl::frames

#endif  // PROFCTL_PYTHON_FRAMES_LAYOUT_H_
