// CPython's limited API, and the conversions that every part of the module needs. All of it needs
// the GIL. A function that gives false, null or nothing has set an exception.

#ifndef PROFCTL_PYTHON_NATIVE_PYTHON_H_
#define PROFCTL_PYTHON_NATIVE_PYTHON_H_

#include <python3.12/Python.h>

#include <array>
#include <cstddef>
#include <optional>

#include "profctl/c_api.h"

namespace profctl::python {

// Owns a reference, or null.
class Ref {
 public:
  explicit Ref(PyObject* object = nullptr) : object_(object) {}
  Ref(const Ref&) = delete;
  Ref& operator=(const Ref&) = delete;
  ~Ref() { Py_XDECREF(object_); }

  PyObject* get() const { return object_; }
  explicit operator bool() const { return object_ != nullptr; }

  void Reset(PyObject* object) {
    PyObject* old = object_;
    object_ = object;
    Py_XDECREF(old);
  }

 private:
  PyObject* object_;
};

// Py_RETURN_NONE takes no reference in these headers, which is wrong before 3.12.
inline PyObject* NewRef(PyObject* object) {
  Py_INCREF(object);
  return object;
}

// Replaces the reference in a variable that lives as long as the process. None becomes null.
inline void Assign(PyObject*& variable, PyObject* value) {
  const Ref old(variable);
  variable = value == Py_None ? nullptr : NewRef(value);
}

template <typename Function>
PyCFunction AsMethod(Function* function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

template <typename Function>
PyType_Slot Slot(int slot, Function* function) {
  return {slot, reinterpret_cast<void*>(function)};
}

// Frees an object whose type came from PyType_FromSpec.
inline void FreeObject(PyObject* object) {
  const Ref type(reinterpret_cast<PyObject*>(Py_TYPE(object)));
  PyObject_Free(object);
}

// A str as UTF-8, with lone surrogates spelled out. The view lasts as long as `text` and `kept`.
std::optional<profctl_text> TextOf(PyObject* text, Ref& kept);

// Whether `value` is a str. `what` names it in the error.
bool CheckText(PyObject* value, const char* what);

// Converts keyword arguments to an event's arguments. Values other than numbers and text go through
// str().
class EventArgs {
 public:
  static constexpr size_t kMax = 32;

  // `keywords` is a dict or null.
  bool Read(PyObject* keywords);

  const profctl_arg* data() const { return args_.data(); }
  size_t size() const { return size_; }

 private:
  bool Add(PyObject* key, PyObject* value);

  std::array<profctl_arg, kMax> args_;
  std::array<Ref, 3 * kMax> kept_;
  size_t size_ = 0;
};

// The dict of a vectorcall's keywords, whose values start at `values`.
PyObject* KeywordDict(PyObject* names, PyObject* const* values);

}  // namespace profctl::python

#endif  // PROFCTL_PYTHON_NATIVE_PYTHON_H_
