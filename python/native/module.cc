// profctl._native: the part of the Python package that runs inside the job's loops.
// python/profctl/_native.pyi declares it.

#include "python/native/phases.h"
#include "python/native/python.h"
#include "python/native/scope.h"
#include "python/native/steps.h"

namespace profctl::python {
namespace {

PyObject* Counter(PyObject* /*module*/, PyObject* args) {
  PyObject* name = nullptr;
  double value = 0;
  if (PyArg_ParseTuple(args, "Ud:counter", &name, &value) == 0) return nullptr;
  Ref kept;
  const std::optional<profctl_text> text = TextOf(name, kept);
  if (!text) return nullptr;
  profctl_counter(*text, value);
  return NewRef(Py_None);
}

PyObject* Marker(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count, PyObject* names) {
  if (count != 1) {
    return PyErr_Format(PyExc_TypeError, "marker takes a name, and then only keyword arguments");
  }
  if (!CheckText(args[0], "a marker's name")) return nullptr;
  const Ref keywords(names != nullptr ? KeywordDict(names, args + 1) : nullptr);
  if (names != nullptr && !keywords) return nullptr;
  if (profctl_is_recording(PROFCTL_KIND_INSTANT) == 0) return NewRef(Py_None);
  Ref kept;
  EventArgs values;
  const std::optional<profctl_text> text = TextOf(args[0], kept);
  if (!text || !values.Read(keywords.get())) return nullptr;
  profctl_marker(*text, values.data(), values.size());
  return NewRef(Py_None);
}

template <int kSign>
PyObject* Allocation(PyObject* /*module*/, PyObject* args) {
  PyObject* allocator = nullptr;
  unsigned long long address = 0;
  long long bytes = 0;
  if (PyArg_ParseTuple(args, "UKL", &allocator, &address, &bytes) == 0) return nullptr;
  if (bytes < 0) return PyErr_Format(PyExc_ValueError, "a block's size cannot be %lld", bytes);
  // A process that waits to become a worker must not miss an allocation, or its peak is too low.
  if (!CallOnMilestone()) return nullptr;
  Ref kept;
  const std::optional<profctl_text> text = TextOf(allocator, kept);
  if (!text) return nullptr;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it only names the block.
  profctl_allocation(*text, reinterpret_cast<const void*>(address), kSign * bytes);
  return NewRef(Py_None);
}

PyObject* IsRecording(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyBool_FromLong(profctl_is_recording(~0U));
}

constexpr int kKeywords = METH_FASTCALL | METH_KEYWORDS;

PyMethodDef methods[] = {
    {"span", AsMethod(Span), kKeywords,
     "span($module, name, /, **args)\n--\n\n"
     "Times a `with` block, or each call of a function that it decorates."},
    {"counter", Counter, METH_VARARGS,
     "counter($module, name, value, /)\n--\n\nRecords a value over time."},
    {"marker", AsMethod(Marker), kKeywords,
     "marker($module, name, /, **args)\n--\n\nRecords a moment."},
    {"record_allocation", Allocation<1>, METH_VARARGS,
     "record_allocation($module, allocator, address, size, /)\n--\n\n"
     "Adds a block to an allocator's timeline, and charges it to the open span."},
    {"record_deallocation", Allocation<-1>, METH_VARARGS,
     "record_deallocation($module, allocator, address, size, /)\n--\n\n"
     "Takes a block off an allocator's timeline."},
    {"is_recording", IsRecording, METH_NOARGS,
     "is_recording($module, /)\n--\n\nWhether any capture or profile is recording now."},
    {"step", Step, METH_O},
    {"collective", Collective, METH_VARARGS},
    {"set_decorator", SetDecorator, METH_O},
    {"set_on_milestone", SetOnMilestone, METH_O},
    {"before_optimizer", AsMethod(BeforeOptimizer), METH_FASTCALL},
    {"after_optimizer", AsMethod(AfterOptimizer), METH_FASTCALL},
    {"end_found_step", EndFoundStep, METH_NOARGS},
    {"set_on_step", SetOnStep, METH_O},
    {"set_compiler_switch", SetCompilerSwitch, METH_O},
    {"watch_modules", WatchModules, METH_VARARGS},
    {"on_collection", AsMethod(OnCollection), METH_FASTCALL},
    {},
};

PyModuleDef definition{PyModuleDef_HEAD_INIT, "profctl._native", nullptr, -1, methods};

}  // namespace
}  // namespace profctl::python

// NOLINTNEXTLINE(readability-identifier-naming,bugprone-reserved-identifier): Python's name for it.
PyMODINIT_FUNC PyInit__native() {
  namespace python = profctl::python;
  const python::Ref module(PyModule_Create(&python::definition));
  if (!module || !python::AddScopeType(module.get()) || !python::AddPhaseTypes(module.get())) {
    return nullptr;
  }
  return python::NewRef(module.get());
}
