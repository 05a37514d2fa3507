// The extension profctl._frames. python/profctl/_stacks.py says what its functions do.

#include <pthread.h>
#include <python3.12/Python.h>
#include <unistd.h>

#include <atomic>
#include <optional>

#include "agent/unwind/frame_reader.h"
#include "python/frames/calibration.h"
#include "python/frames/stack_text.h"
#include "python/frames/thread_list.h"

namespace profctl::frames {
namespace {

enum class State : uint8_t { kUntried, kReading, kRefused, kEnded };

// Changed only with the GIL. Sequentially consistent: a reader that finds kReading has been counted
// by the time that Disable looks.
constinit std::atomic<State> state = State::kUntried;
constinit std::atomic<int> readers = 0;
// Written once, before kReading.
constinit Layout layout;
constinit std::optional<ThreadList> thread_list;

// Counts a reader in progress. Disable does not return while an allowed one exists.
class Reading {
 public:
  Reading() { ++readers; }
  Reading(const Reading&) = delete;
  Reading& operator=(const Reading&) = delete;
  ~Reading() { --readers; }

  bool allowed() const { return state == State::kReading; }
};

size_t WriteStack(char* out, size_t room) {
  // Check before counting, so that threads which never stop calling cannot keep Disable waiting.
  if (state != State::kReading) return 0;
  const Reading reading;
  const PyThreadState* thread_state = reading.allowed() ? PyGILState_GetThisThreadState() : nullptr;
  if (thread_state == nullptr) return 0;
  return WriteOwnLines(layout, reinterpret_cast<uint64_t>(thread_state), out, room);
}

bool ListThreads(const agent::MemoryCopier& copier, agent::PythonThread* out, size_t room,
                 size_t& count) {
  const Reading reading;
  count = 0;
  return reading.allowed() && thread_list && thread_list->Read(layout, copier, {out, room}, count);
}

agent::FramesWritten ReadThread(const agent::MemoryCopier& copier, agent::PythonThread thread,
                                agent::FrameLine line, char* out, size_t room) {
  const Reading reading;
  if (!reading.allowed() || !thread_list || !thread_list->StillHas(copier, thread)) return {};
  agent::FramesWritten written = WriteFunctions(layout, copier, thread.state, out, room, line);
  written.holds_gil = thread_list->GilHolder(copier) == thread.state;
  return written;
}

uint32_t GilHolder(const agent::MemoryCopier& copier) {
  const Reading reading;
  return reading.allowed() && thread_list ? thread_list->GilHolderTid(copier) : 0;
}

bool IsInGil(uint64_t address) { return thread_list && thread_list->IsInGil(address); }

uint64_t Anchor() { return layout.code_type; }

agent::FramesWritten ReadOtherProcess(const agent::MemoryCopier& copier, uint32_t pid,
                                      uint64_t shift, agent::FrameLine line, char* out,
                                      size_t room) {
  if (!thread_list) return {};
  Layout shifted = layout;
  shifted.code_type += shift;
  constexpr size_t kMaxThreads = 64;
  agent::PythonThread threads[kMaxThreads];
  size_t count = 0;
  thread_list->InOtherProcess(copier, shift).Read(shifted, copier, threads, count);
  for (const agent::PythonThread& thread : std::span(threads, count)) {
    if (thread.tid == pid) return WriteFunctions(shifted, copier, thread.state, out, room, line);
  }
  return {};
}

constexpr agent::PythonThreadReader kThreadReader = {ListThreads, ReadThread, GilHolder,
                                                     IsInGil,     Anchor,     ReadOtherProcess};

void EnableOnce() {
  if (state != State::kUntried) return;
  Layout found;
  const char* failure = Calibrate(found);
  const std::optional<ThreadList> threads = ThreadList::Find();
  if (state != State::kUntried) return;  // Other threads may have run meanwhile.
  if (failure != nullptr) {
    state = State::kRefused;
    profctl_internal_set_frame_obstacle(failure);
    return;
  }
  layout = found;
  thread_list = threads;
  state = State::kReading;
  if (threads) {
    profctl_internal_set_python_thread_reader(&kThreadReader);
  } else {
    profctl_internal_set_frame_obstacle("this interpreter's threads are not listed as expected");
  }
}

PyObject* Enable(PyObject* /*module*/, PyObject* /*unused*/) {
  EnableOnce();
  return Py_BuildValue("");
}

PyObject* Disable(PyObject* /*module*/, PyObject* /*unused*/) {
  state = State::kEnded;
  while (readers != 0) usleep(50);
  return Py_BuildValue("");
}

PyObject* StackWriter(PyObject* /*module*/, PyObject* /*unused*/) {
  EnableOnce();
  return PyLong_FromSize_t(state == State::kReading ? reinterpret_cast<size_t>(&WriteStack) : 0);
}

PyMethodDef functions[] = {{"enable", Enable, METH_NOARGS, nullptr},
                           {"disable", Disable, METH_NOARGS, nullptr},
                           {"stack_writer", StackWriter, METH_NOARGS, nullptr},
                           {}};
PyModuleDef definition = {PyModuleDef_HEAD_INIT, "profctl._frames", nullptr, -1, functions};

}  // namespace
}  // namespace profctl::frames

// NOLINTNEXTLINE(readability-identifier-naming,bugprone-reserved-identifier): Python's choice.
PyMODINIT_FUNC PyInit__frames() {
  // A forked child lacks the threads that were reading.
  pthread_atfork(nullptr, nullptr, [] { profctl::frames::readers = 0; });
  return PyModule_Create(&profctl::frames::definition);
}
