#include "python/frames/thread_list.h"

#include <pthread.h>
#include <python3.12/Python.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "python/frames/frame_chain.h"

namespace profctl::frames {
namespace {

// A thread state begins with these in every version, which Find checks.
constexpr size_t kPrevious = 0;
constexpr size_t kNext = kWord;
constexpr size_t kInterpreter = 2 * kWord;
// The GIL begins with the switch interval in microseconds, and then these.
constexpr size_t kGilHolder = kWord;
constexpr size_t kGilLocked = 2 * kWord;
// After a count of switches come two condition variables, each with its mutex.
constexpr size_t kGilBytes = (4 * kWord) + (2 * (sizeof(pthread_cond_t) + sizeof(pthread_mutex_t)));

// How far into each structure the search goes.
constexpr size_t kInterpreterBytes = 64 << 10;
constexpr size_t kRuntimeBytes = 1 << 10;
constexpr size_t kStateBytes = 256;
constexpr size_t kPthreadBytes = 1 << 10;

// Threads come and go without the GIL, so any look at the list may need to be repeated.
constexpr int kTries = 8;
constexpr size_t kMaxStates = 1 << 17;

template <typename T>
std::optional<size_t> OffsetOf(T wanted, uint64_t object, size_t bytes) {
  CheckedMemory memory({});
  for (size_t offset = 0; offset < bytes; offset += sizeof(T)) {
    if (Load<T>(memory, object + offset) == wanted) return offset;
  }
  return std::nullopt;
}

// Returns 0 if the interval cannot be read.
uint64_t SwitchIntervalUs() {
  PyObject* function = PySys_GetObject("getswitchinterval");
  PyObject* seconds = function != nullptr ? PyObject_CallNoArgs(function) : nullptr;
  const double interval = seconds != nullptr ? PyFloat_AsDouble(seconds) : 0;
  Py_DecRef(seconds);
  PyErr_Clear();
  return interval > 0 ? static_cast<uint64_t>(interval * 1e6) : 0;
}

// Since 3.12 the GIL is in the interpreter. Before, it is in the runtime, to which one of the
// interpreter's first fields points.
uint64_t FindGil(uint64_t interpreter, uint64_t own_state) {
  const uint64_t interval_us = SwitchIntervalUs();
  CheckedMemory memory({});
  const auto search = [&](uint64_t from, size_t bytes) -> uint64_t {
    for (uint64_t at = from; at - from < bytes; at += kWord) {
      if (Load<uint64_t>(memory, at + kGilHolder) == own_state &&
          Load<int32_t>(memory, at + kGilLocked) == 1 &&
          Load<uint64_t>(memory, at) - interval_us <= 1) {  // It may have been rounded down.
        return at;
      }
    }
    return 0;
  };
  if (interval_us == 0) return 0;
  uint64_t gil = search(interpreter, kInterpreterBytes);
  constexpr size_t kFirstFields = 8;
  for (size_t field = 0; gil == 0 && field < kFirstFields; ++field) {
    gil = search(Load<uint64_t>(memory, interpreter + (field * kWord)), kRuntimeBytes);
  }
  return gil;
}

}  // namespace

std::optional<ThreadList> ThreadList::Find() {
  ThreadList list;
  const uint64_t own_state = Address(PyThreadState_Get());
  list.interpreter_ = Address(PyInterpreterState_Get());
  const auto pthread = OffsetOf<uint64_t>(pthread_self(), own_state, kStateBytes);
  const auto tid = OffsetOf<uint32_t>(syscall(SYS_gettid), pthread_self(), kPthreadBytes);
  if (!pthread || !tid || OffsetOf(list.interpreter_, own_state, kStateBytes) != kInterpreter) {
    return std::nullopt;
  }
  list.state_pthread_ = *pthread;
  list.pthread_tid_ = *tid;
  list.gil_ = FindGil(list.interpreter_, own_state);
  for (int tries = 0; tries < kTries; ++tries) {
    if (list.FindHead()) return list;
  }
  return std::nullopt;
}

// Finds the head by experiment: a new state goes to the head of the list, and the next one takes
// its place when it is deleted.
bool ThreadList::FindHead() {
  PyThreadState* added = PyThreadState_New(PyInterpreterState_Get());
  if (added == nullptr) return false;
  const std::optional<size_t> offset = OffsetOf(Address(added), interpreter_, kInterpreterBytes);
  TrustedMemory memory;
  const auto next = Load<uint64_t>(memory, Address(added) + kNext);
  const bool linked = OffsetOf(Address(added), next, kStateBytes) == kPrevious;
  PyThreadState_Clear(added);
  PyThreadState_Delete(added);
  head_ = interpreter_ + offset.value_or(0);
  return offset && linked && Load<uint64_t>(memory, head_) == next;
}

uint32_t ThreadList::TidOf(CheckedMemory& memory, uint64_t state) const {
  if (Load<uint64_t>(memory, state + kInterpreter) != interpreter_) return 0;
  const auto pthread = Load<uint64_t>(memory, state + state_pthread_);
  return pthread != 0 ? Load<uint32_t>(memory, pthread + pthread_tid_) : 0;
}

bool ThreadList::Read(const Layout& layout, const agent::MemoryCopier& copier,
                      std::span<agent::PythonThread> out, size_t& count) const {
  const uint64_t holder = GilHolder(copier);
  for (int tries = 0; tries < kTries; ++tries) {
    CheckedMemory memory(copier);
    count = 0;
    uint64_t previous = 0;
    auto state = Load<uint64_t>(memory, head_);
    for (size_t seen = 0; state != 0 && seen < kMaxStates && count < out.size(); ++seen) {
      if (Load<uint64_t>(memory, state + kPrevious) != previous ||
          Load<uint64_t>(memory, state + kInterpreter) != interpreter_) {
        break;
      }
      const auto next = Load<uint64_t>(memory, state + kNext);
      // A state that waits for its thread to start has no frames, and may name the creator.
      if (state == holder || InnermostFrame(layout, memory, state) != 0) {
        out[count++] = {TidOf(memory, state), state};
      }
      previous = state;
      state = next;
    }
    if (state == 0) return true;
  }
  return false;
}

bool ThreadList::StillHas(const agent::MemoryCopier& copier, agent::PythonThread thread) const {
  CheckedMemory memory(copier);
  return TidOf(memory, thread.state) == thread.tid;
}

uint64_t ThreadList::GilHolder(const agent::MemoryCopier& copier) const {
  if (gil_ == 0) return 0;
  CheckedMemory memory(copier);
  const char* gil = memory.View(gil_, kGilLocked + sizeof(int32_t));
  if (gil == nullptr || Field<int32_t>(gil, kGilLocked) != 1) return 0;
  return Field<uint64_t>(gil, kGilHolder);
}

uint32_t ThreadList::GilHolderTid(const agent::MemoryCopier& copier) const {
  const uint64_t state = GilHolder(copier);
  CheckedMemory memory(copier);
  return state != 0 ? TidOf(memory, state) : 0;
}

bool ThreadList::IsInGil(uint64_t address) const { return gil_ != 0 && address - gil_ < kGilBytes; }

// The GIL is in the interpreter's file in every version, and remembers its last holder. In 3.10
// the interpreter itself is on the heap.
ThreadList ThreadList::InOtherProcess(const agent::MemoryCopier& copier, uint64_t shift) const {
  ThreadList other = *this;
  CheckedMemory memory(copier);
  other.gil_ += shift;
  other.interpreter_ =
      Load<uint64_t>(memory, Load<uint64_t>(memory, other.gil_ + kGilHolder) + kInterpreter);
  other.head_ = other.interpreter_ + (head_ - interpreter_);
  return other;
}

}  // namespace profctl::frames
