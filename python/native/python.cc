#include "python/native/python.h"

namespace profctl::python {

std::optional<profctl_text> TextOf(PyObject* text, Ref& kept) {
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(text, &size);
  if (data != nullptr) return profctl_text{data, static_cast<size_t>(size)};
  if (PyErr_ExceptionMatches(PyExc_UnicodeEncodeError) == 0) return std::nullopt;
  PyErr_Clear();
  kept.Reset(PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace"));
  if (!kept) return std::nullopt;
  return profctl_text{PyBytes_AsString(kept.get()), static_cast<size_t>(PyBytes_Size(kept.get()))};
}

bool CheckText(PyObject* value, const char* what) {
  if (PyUnicode_CheckExact(value) || PyUnicode_Check(value)) return true;
  PyErr_Format(PyExc_TypeError, "%s must be a str, not %R", what, Py_TYPE(value));
  return false;
}

bool EventArgs::Read(PyObject* keywords) {
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; keywords != nullptr && PyDict_Next(keywords, &at, &key, &value) != 0;) {
    if (!Add(key, value)) return false;
  }
  return true;
}

bool EventArgs::Add(PyObject* key, PyObject* value) {
  Ref* kept = &kept_[3 * size_];
  const std::optional<profctl_text> name = TextOf(key, kept[0]);
  if (!name) return false;
  profctl_arg& arg = args_[size_++];
  int overflow = 0;
  if (PyBool_Check(value)) {
    arg = {*name, PROFCTL_ARG_BOOL, {.uint_value = value == Py_True ? 1U : 0U}};
    return true;
  }
  if (PyFloat_Check(value)) {
    arg = {*name, PROFCTL_ARG_DOUBLE, {.double_value = PyFloat_AsDouble(value)}};
    return true;
  }
  if (PyLong_Check(value)) {
    arg = {*name, PROFCTL_ARG_INT, {.int_value = PyLong_AsLongLongAndOverflow(value, &overflow)}};
    if (overflow == 0) return true;
  }
  kept[1].Reset(PyObject_Str(value));
  // Ignore a failure of str(), since the job must not fail just because it is being captured.
  if (!kept[1] && PyErr_ExceptionMatches(PyExc_Exception) != 0) {
    PyErr_Clear();
    kept[1].Reset(PyUnicode_FromString("[str() failed]"));
  }
  const std::optional<profctl_text> text = kept[1] ? TextOf(kept[1].get(), kept[2]) : std::nullopt;
  if (text) arg = {*name, PROFCTL_ARG_TEXT, {.text_value = *text}};
  return text.has_value();
}

PyObject* KeywordDict(PyObject* names, PyObject* const* values) {
  const Py_ssize_t count = PyTuple_Size(names);
  if (static_cast<size_t>(count) > EventArgs::kMax) {
    return PyErr_Format(PyExc_TypeError, "an event takes at most %zu arguments", EventArgs::kMax);
  }
  const Ref dict(PyDict_New());
  if (!dict) return nullptr;
  for (Py_ssize_t i = 0; i < count; ++i) {
    if (PyDict_SetItem(dict.get(), PyTuple_GetItem(names, i), values[i]) != 0) return nullptr;
  }
  return NewRef(dict.get());
}

}  // namespace profctl::python
