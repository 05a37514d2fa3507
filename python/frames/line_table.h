// Finds an instruction's line in a code object's line table. Thread-safe, and takes no lock.

#ifndef PROFCTL_PYTHON_FRAMES_LINE_TABLE_H_
#define PROFCTL_PYTHON_FRAMES_LINE_TABLE_H_

#include <cstdint>
#include <string_view>

#include "python/frames/layout.h"
#include "python/frames/memory.h"

namespace profctl::frames {

// Returns the instruction's line relative to the code's first line, or 0 if it has no line.
int32_t LineOffset(const Layout& layout, std::string_view table, int64_t instruction);

// The same, but `table` is the address of a bytes object, which may have been freed.
int32_t LineOffset(const Layout& layout, CheckedMemory& memory, uint64_t table,
                   int64_t instruction);

}  // namespace profctl::frames

#endif  // PROFCTL_PYTHON_FRAMES_LINE_TABLE_H_
