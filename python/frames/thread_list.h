// Finds every thread of the interpreter, and the one that holds the GIL, without holding it. As in
// calibration.h, the places are found by experiment. Thread-safe.

#ifndef PROFCTL_PYTHON_FRAMES_THREAD_LIST_H_
#define PROFCTL_PYTHON_FRAMES_THREAD_LIST_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "agent/unwind/frame_reader.h"
#include "agent/unwind/memory_copy.h"
#include "python/frames/layout.h"
#include "python/frames/memory.h"

namespace profctl::frames {

class ThreadList {
 public:
  // Nothing if the interpreter is not laid out as expected. It needs the GIL.
  static std::optional<ThreadList> Find();

  // As PythonThreadReader::list.
  bool Read(const Layout& layout, const agent::MemoryCopier& copier,
            std::span<agent::PythonThread> out, size_t& count) const;

  // Whether the thread state still belongs to that thread.
  bool StillHas(const agent::MemoryCopier& copier, agent::PythonThread thread) const;

  // The address of a thread state. 0 if the GIL is free, or was not found.
  uint64_t GilHolder(const agent::MemoryCopier& copier) const;
  uint32_t GilHolderTid(const agent::MemoryCopier& copier) const;
  // Whether the address is that of one of the GIL's mutexes or condition variables.
  bool IsInGil(uint64_t address) const;

  // The list of a process that `copier` reads, as for PythonThreadReader::write_other.
  ThreadList InOtherProcess(const agent::MemoryCopier& copier, uint64_t shift) const;

 private:
  bool FindHead();
  uint32_t TidOf(CheckedMemory& memory, uint64_t state) const;

  // The addresses of the interpreter, the head of its thread list, and the GIL.
  uint64_t interpreter_ = 0;
  uint64_t head_ = 0;
  uint64_t gil_ = 0;
  // 3.10 keeps no tid. Every version keeps a pthread_t, and the structure that it points to has the
  // tid.
  size_t state_pthread_ = 0;
  size_t pthread_tid_ = 0;
};

}  // namespace profctl::frames

#endif  // PROFCTL_PYTHON_FRAMES_THREAD_LIST_H_
