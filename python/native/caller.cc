#include "python/native/caller.h"

#include <cstdint>
#include <initializer_list>

namespace profctl::python {
namespace {

enum class Role : uint8_t {
  kFunction,
  kWrapper,  // Enters or leaves a context manager for its caller.
  kGenerator,
  kCoroutine,
};

Ref CodeOf(PyObject* frame) {
  return Ref(reinterpret_cast<PyObject*>(PyFrame_GetCode(reinterpret_cast<PyFrameObject*>(frame))));
}

Role ReadRole(PyObject* code) {
  // inspect.CO_GENERATOR; CO_COROUTINE, CO_ITERABLE_COROUTINE and CO_ASYNC_GENERATOR.
  constexpr int64_t kGeneratorFlag = 0x20;
  constexpr int64_t kCoroutineFlags = 0x80 | 0x100 | 0x200;
  const Ref flags(PyObject_GetAttrString(code, "co_flags"));
  const Ref name(flags ? PyObject_GetAttrString(code, "co_name") : nullptr);
  if (!name) {
    PyErr_Clear();
    return Role::kFunction;
  }
  const int64_t bits = PyLong_AsLong(flags.get());
  if ((bits & kCoroutineFlags) != 0) return Role::kCoroutine;
  if ((bits & kGeneratorFlag) != 0) return Role::kGenerator;
  for (const char* wrapper : {"__enter__", "__exit__", "enter_context"}) {
    if (PyUnicode_CompareWithASCIIString(name.get(), wrapper) == 0) return Role::kWrapper;
  }
  return Role::kFunction;
}

Role RoleOf(PyObject* frame) {
  // Each entry keeps its code alive, so no other can take its address.
  struct Entry {
    PyObject* code;
    Role role;
  };
  static constinit Entry entries[256] = {};
  const Ref code = CodeOf(frame);
  Entry& entry = entries[(reinterpret_cast<uintptr_t>(code.get()) / 16) % std::size(entries)];
  if (entry.code == code.get()) return entry.role;
  const Role role = entry.role = ReadRole(code.get());
  Assign(entry.code, code.get());
  return role;
}

// The result is a borrowed reference: a running frame's callers outlive it.
PyObject* CallerOf(PyObject* frame) {
  const Ref caller(PyObject_GetAttrString(frame, "f_back"));
  if (!caller) PyErr_Clear();
  return caller.get() != Py_None ? caller.get() : nullptr;
}

}  // namespace

bool IsCalledAgainFrom(const void* outer) {
  PyFrameObject* running = PyEval_GetFrame();
  auto* frame = reinterpret_cast<PyObject*>(running);
  if (frame == nullptr) return false;
  do {
    frame = CallerOf(frame);
  } while (frame != nullptr && frame != outer);
  return frame != nullptr &&
         CodeOf(frame).get() == CodeOf(reinterpret_cast<PyObject*>(running)).get();
}

const void* SuspendableCaller() {
  auto* frame = reinterpret_cast<PyObject*>(PyEval_GetFrame());
  while (frame != nullptr) {
    const Role role = RoleOf(frame);
    if (role == Role::kFunction) return nullptr;
    if (role == Role::kCoroutine) return frame;
    PyObject* caller = CallerOf(frame);
    // A generator of contextlib.contextmanager is suspended only around its user's block.
    if (role == Role::kGenerator && (caller == nullptr || RoleOf(caller) != Role::kWrapper)) {
      return frame;
    }
    frame = caller;
  }
  return nullptr;
}

}  // namespace profctl::python
