#include "python/native/phases.h"

#include <algorithm>
#include <array>
#include <utility>

#include "agent/bridge/bridge.h"

namespace profctl::python {
namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local bool in_phase = false;

PyObject* CallInPhase(profctl_text name, PyObject* function, PyObject* args, PyObject* keywords,
                      bool evaluates = false) {
  if (in_phase) return PyObject_Call(function, args, keywords);
  in_phase = true;
  const profctl_internal_scope phase =
      profctl_internal_phase_begin(name, evaluates ? profctl_text_of("evaluation") : name);
  PyObject* result = PyObject_Call(function, args, keywords);
  profctl_internal_end(&phase);
  in_phase = false;
  return result;
}

// Phased, DeviceWait and Uncompiled

struct Wrapper {
  PyObject base;
  PyObject* function;
  PyObject* name;    // bytes, or null
  PyObject* trains;  // Null, or a function that says whether the call is a part of training.
};

constinit PyObject* method_type = nullptr;
constinit PyObject* compiler_switch = nullptr;

Wrapper& WrapperOf(PyObject* object) { return *reinterpret_cast<Wrapper*>(object); }

template <bool kNamed>
PyObject* NewWrapper(PyTypeObject* type, PyObject* args, PyObject* /*keywords*/) {
  PyObject* function = nullptr;
  PyObject* name = nullptr;
  PyObject* trains = nullptr;
  if (PyArg_ParseTuple(args, kNamed ? "OS|O" : "O", &function, &name, &trains) == 0) return nullptr;
  Wrapper* wrapper = PyObject_New(Wrapper, type);
  if (wrapper == nullptr) return nullptr;
  wrapper->function = NewRef(function);
  wrapper->name = kNamed ? NewRef(name) : nullptr;
  wrapper->trains = trains != nullptr ? NewRef(trains) : nullptr;
  return &wrapper->base;
}

void FreeWrapper(PyObject* self) {
  const Ref function(WrapperOf(self).function);
  const Ref name(WrapperOf(self).name);
  const Ref trains(WrapperOf(self).trains);
  FreeObject(self);
}

PyObject* BindWrapper(PyObject* self, PyObject* object, PyObject* /*type*/) {
  if (object == nullptr || object == Py_None) return NewRef(self);
  return PyObject_CallFunctionObjArgs(method_type, self, object, nullptr);
}

// Forwards attributes such as __name__ and __doc__ to the wrapped function.
PyObject* GetWrapped(PyObject* self, PyObject* name) {
  PyObject* own = PyObject_GenericGetAttr(self, name);
  if (own != nullptr) return own;
  PyErr_Clear();
  return PyObject_GetAttr(WrapperOf(self).function, name);
}

PyObject* CallPhased(PyObject* self, PyObject* args, PyObject* keywords) {
  const Wrapper& wrapper = WrapperOf(self);
  const Ref trains(wrapper.trains != nullptr ? PyObject_CallNoArgs(wrapper.trains)
                                             : NewRef(Py_True));
  if (!trains) return nullptr;
  return CallInPhase(profctl_text_of(PyBytes_AsString(wrapper.name)), wrapper.function, args,
                     keywords, trains.get() == Py_False);
}

PyObject* CallDeviceWait(PyObject* self, PyObject* args, PyObject* keywords) {
  const Wrapper& wrapper = WrapperOf(self);
  const profctl_internal_scope wait =
      profctl_internal_device_wait_begin(profctl_text_of(PyBytes_AsString(wrapper.name)));
  PyObject* result = PyObject_Call(wrapper.function, args, keywords);
  profctl_internal_end(&wait);
  return result;
}

PyObject* CallUncompiled(PyObject* self, PyObject* args, PyObject* keywords) {
  const Ref compiler(PyObject_CallFunctionObjArgs(compiler_switch, Py_None, nullptr));
  if (!compiler) return nullptr;
  PyObject* result = PyObject_Call(WrapperOf(self).function, args, keywords);
  PyObject* error[3];
  PyErr_Fetch(&error[0], &error[1], &error[2]);
  const Ref unused(PyObject_CallFunctionObjArgs(compiler_switch, compiler.get(), nullptr));
  PyErr_Restore(error[0], error[1], error[2]);
  return result;
}

// ModuleCall

using SetPath = const char* (*)(const char*);

constinit bool watching = false;
constinit PyObject* find_paths = nullptr;
constinit SetPath set_path = nullptr;
constinit PyObject* call_impl_name = nullptr;
constinit PyObject* training_name = nullptr;
// PyTorch reads the attribute once to test it and once to call it. This module has had the first
// read, so the second must not give None. The pointer is only for comparing.
constinit const PyObject* promised = nullptr;
// The paths inside the outermost module that this thread is in.
[[gnu::tls_model("initial-exec")]] constinit thread_local PyObject* paths = nullptr;

// The latest outermost modules that were called in training mode. The pointers are only for
// comparing.
constinit std::array<const PyObject*, 32> trained{};
constinit size_t trained_count = 0;

// Null if the module lacks it, and also with an exception, such as one from a signal's handler.
Ref AttributeOf(PyObject* module, PyObject* name) {
  PyObject* value = name != nullptr ? PyObject_GetAttr(module, name) : nullptr;
  if (value == nullptr && PyErr_ExceptionMatches(PyExc_AttributeError) != 0) PyErr_Clear();
  return Ref(value);
}

// A job may evaluate the model inside DDP's or torch.compile's wrapper.
void NoteTrained(PyObject* module) {
  trained[trained_count++ % trained.size()] = module;
  for (const char* name : {"module", "_orig_mod"}) {
    if (PyErr_Occurred() != nullptr) return;
    const Ref inner = AttributeOf(module, Ref(PyUnicode_FromString(name)).get());
    if (inner) trained[trained_count++ % trained.size()] = inner.get();
  }
}

// A model that is never trained, such as a teacher, is in evaluation mode in every training step.
PyObject* CallInForward(PyObject* module, PyObject* call, PyObject* args, PyObject* keywords) {
  if (in_phase) return PyObject_Call(call, args, keywords);
  const Ref training = AttributeOf(module, training_name);
  const bool was_trained = std::ranges::count(trained, module) > 0;
  if (training.get() == Py_True && !was_trained) NoteTrained(module);
  if (PyErr_Occurred() != nullptr) return nullptr;
  const bool evaluates = training.get() == Py_False && was_trained;
  return CallInPhase(profctl_text_of(evaluates ? "evaluation" : "forward"), call, args, keywords);
}

PyObject* CallWithPath(PyObject* module, PyObject* call, PyObject* args, PyObject* keywords) {
  const SetPath set = set_path;
  const Ref own(paths == nullptr ? PyObject_CallFunctionObjArgs(find_paths, module, nullptr)
                                 : nullptr);
  if (own) paths = own.get();
  const Ref id(paths != nullptr ? PyLong_FromVoidPtr(module) : nullptr);
  if (!id) return nullptr;
  // A module that is not registered inside the outermost counts as the one that called it.
  PyObject* path = PyDict_GetItem(paths, id.get());
  const char* outer = path != nullptr ? set(PyBytes_AsString(path)) : nullptr;
  PyObject* result = CallInForward(module, call, args, keywords);
  if (path != nullptr) set(outer);
  if (own) paths = nullptr;
  return result;
}

PyObject* CallModule(PyObject* module, PyObject* args, PyObject* keywords) {
  promised = nullptr;
  const Ref call(PyObject_GetAttr(module, call_impl_name));
  if (!call) return nullptr;
  if (find_paths != nullptr) return CallWithPath(module, call.get(), args, keywords);
  return CallInForward(module, call.get(), args, keywords);
}

PyObject* BindModuleCall(PyObject* /*self*/, PyObject* module, PyObject* /*type*/) {
  static PyMethodDef method{"call_module", AsMethod(CallModule), METH_VARARGS | METH_KEYWORDS};
  const bool wanted = watching && (find_paths != nullptr || !in_phase);
  if (module == nullptr || (!wanted && module != promised)) return NewRef(Py_None);
  promised = module;
  return PyCFunction_NewEx(&method, module, nullptr);
}

bool AddType(PyObject* module, PyType_Spec spec) {
  const Ref type(PyType_FromSpec(&spec));
  return type && PyModule_AddType(module, reinterpret_cast<PyTypeObject*>(type.get())) == 0;
}

}  // namespace

bool AddPhaseTypes(PyObject* module) {
  const Ref types(PyImport_ImportModule("types"));
  method_type = types ? PyObject_GetAttrString(types.get(), "MethodType") : nullptr;
  call_impl_name = method_type != nullptr ? PyUnicode_InternFromString("_call_impl") : nullptr;
  training_name = call_impl_name != nullptr ? PyUnicode_InternFromString("training") : nullptr;
  const auto add_wrapper = [module](const char* name, newfunc make, ternaryfunc call) {
    PyType_Slot slots[] = {Slot(Py_tp_new, make),
                           Slot(Py_tp_call, call),
                           Slot(Py_tp_dealloc, FreeWrapper),
                           Slot(Py_tp_descr_get, BindWrapper),
                           Slot(Py_tp_getattro, GetWrapped),
                           {}};
    return AddType(module, {name, sizeof(Wrapper), 0, 0, slots});
  };
  PyType_Slot module_call[] = {Slot(Py_tp_descr_get, BindModuleCall), {}};
  return training_name != nullptr &&
         add_wrapper("profctl._native.Phased", NewWrapper<true>, CallPhased) &&
         add_wrapper("profctl._native.DeviceWait", NewWrapper<true>, CallDeviceWait) &&
         add_wrapper("profctl._native.Uncompiled", NewWrapper<false>, CallUncompiled) &&
         AddType(module, {"profctl._native.ModuleCall", sizeof(PyObject), 0, 0, module_call});
}

PyObject* WatchModules(PyObject* /*module*/, PyObject* args) {
  int on = 0;
  PyObject* find = nullptr;
  unsigned long long address = 0;
  if (PyArg_ParseTuple(args, "pOK", &on, &find, &address) == 0) return nullptr;
  watching = on != 0;
  set_path = reinterpret_cast<SetPath>(address);  // NOLINT(performance-no-int-to-ptr): from ctypes.
  Assign(find_paths, set_path != nullptr ? find : Py_None);
  return PyBool_FromLong(promised == nullptr ? 1 : 0);
}

PyObject* SetCompilerSwitch(PyObject* /*module*/, PyObject* set_eval_frame) {
  Assign(compiler_switch, set_eval_frame);
  return NewRef(Py_None);
}

PyObject* OnCollection(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count) {
  // Collections do not overlap, and each ends on the thread that began it.
  static constinit profctl_internal_scope collection{};
  const profctl_internal_scope ended = std::exchange(collection, {});
  profctl_internal_end(&ended);
  const bool starts = count == 2 && PyUnicode_Check(args[0]) &&
                      PyUnicode_CompareWithASCIIString(args[0], "start") == 0;
  static constinit int64_t start_ns = 0;
  const int64_t now_ns = profctl_now();
  if (const int64_t from_ns = std::exchange(start_ns, starts ? now_ns : 0); from_ns != 0) {
    profctl_internal_count_collection(now_ns - from_ns);
  }
  if (starts && profctl_is_recording(PROFCTL_KIND_PHASE | PROFCTL_KIND_SPAN) != 0) {
    PyObject* generation = PyDict_GetItemString(args[1], "generation");
    const profctl_arg arg{profctl_text_of("generation"),
                          PROFCTL_ARG_INT,
                          {.int_value = generation != nullptr ? PyLong_AsLong(generation) : -1}};
    // A collection explains a slow step, so it is recorded as a phase, even where spans are off.
    const uint32_t kind =
        profctl_is_recording(PROFCTL_KIND_PHASE) != 0 ? PROFCTL_KIND_PHASE : PROFCTL_KIND_SPAN;
    collection =
        profctl_internal_span_begin(PROFCTL_ON_THREAD, kind, profctl_text_of("gc"), &arg, 1);
  }
  return NewRef(Py_None);
}

}  // namespace profctl::python
