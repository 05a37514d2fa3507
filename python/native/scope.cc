#include "python/native/scope.h"

#include <pthread.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include "agent/bridge/bridge.h"
#include "python/native/caller.h"
#include "python/native/steps.h"

namespace profctl::python {
namespace {

enum class Form : uint8_t { kSpan, kStep, kCollective };

// One `with` block that has entered a scope.
struct Entry {
  profctl_internal_scope open;
  const void* frame;  // Null for a block that cannot be suspended.
  pthread_t thread;
};

// Any number of threads and tasks may be inside one scope at once, as when it is a decorator.
struct Scope {
  PyObject base;
  Form form;
  uint32_t count;
  uint32_t capacity;
  uint32_t unrecorded;  // The blocks that entered it while spans were off, and have no entry.
  PyObject* name;
  PyObject* more;  // A span's arguments or null, or a collective's group.
  int64_t number;
  Entry* entries;
  Entry first;
  PyObject* bound[2];  // Its __enter__ and __exit__, while it is in the pool.
  // Its place in `maybe_open`. `link` is the pointer to it there, or null if it is not listed.
  Scope** link;
  Scope* next;
};

// The frame in the entry of a block that was entered while spans were off. Nothing is known of
// such a block, so any that leaves the scope without an entry of its own takes it.
constexpr char kUnknownBlock = 0;

// The scopes that were entered since spans were last on. The GIL guards the list. A scope stays
// listed when it is left, so that a span that is not recorded costs only a count.
constinit Scope* maybe_open = nullptr;

void List(Scope& scope) {
  scope.link = &maybe_open;
  scope.next = std::exchange(maybe_open, &scope);
  if (scope.next != nullptr) scope.next->link = &scope.next;
}

void Unlist(Scope& scope) {
  if (scope.next != nullptr) scope.next->link = scope.link;
  *std::exchange(scope.link, nullptr) = scope.next;
}

constinit PyTypeObject* scope_type = nullptr;
constinit PyObject* decorator = nullptr;
constinit PyObject* on_milestone = nullptr;

Scope& ScopeOf(PyObject* object) { return *reinterpret_cast<Scope*>(object); }

// Steals the reference to `more`.
PyObject* MakeScope(Form form, PyObject* name, PyObject* more, int64_t number) {
  Scope* scope = PyObject_New(Scope, scope_type);
  if (scope == nullptr) {
    Py_XDECREF(more);
    return nullptr;
  }
  scope->bound[0] = scope->bound[1] = nullptr;
  scope->form = form;
  scope->count = 0;
  scope->capacity = 1;
  scope->unrecorded = 0;
  scope->link = nullptr;
  scope->name = NewRef(name);
  scope->more = more;
  scope->number = number;
  scope->entries = &scope->first;
  return &scope->base;
}

void Dealloc(PyObject* object) {
  Scope& scope = ScopeOf(object);
  const Ref name(scope.name);
  const Ref more(scope.more);
  if (scope.link != nullptr) Unlist(scope);
  while (scope.count > 0) profctl_internal_end(&scope.entries[--scope.count].open);
  if (scope.entries != &scope.first) PyMem_Free(scope.entries);
  FreeObject(object);
}

bool Grow(Scope& scope) {
  auto* entries = static_cast<Entry*>(PyMem_Malloc(sizeof(Entry) * scope.capacity * 2));
  if (entries == nullptr) return false;
  std::copy_n(scope.entries, scope.count, entries);
  if (scope.entries != &scope.first) PyMem_Free(scope.entries);
  scope.entries = entries;
  scope.capacity *= 2;
  return true;
}

[[gnu::noinline]] std::optional<profctl_internal_scope> BeginWithMore(const Scope& scope,
                                                                      profctl_internal_place place,
                                                                      profctl_text name) {
  if (scope.form == Form::kSpan) {
    EventArgs args;
    if (!args.Read(scope.more)) return std::nullopt;
    return profctl_internal_span_begin(place, PROFCTL_KIND_SPAN, name, args.data(), args.size());
  }
  Ref kept;
  const std::optional<profctl_text> group = TextOf(scope.more, kept);
  if (!group) return std::nullopt;
  const profctl_internal_collective collective{name, *group, scope.number, PROFCTL_TO_ALL, -1};
  return profctl_internal_collective_begin(place, &collective);
}

std::optional<profctl_internal_scope> Begin(const Scope& scope, profctl_internal_place place) {
  if (scope.form == Form::kStep) return BeginExplicitStep(place, scope.number);
  Ref kept;
  const std::optional<profctl_text> name = TextOf(scope.name, kept);
  if (!name) return std::nullopt;
  if (scope.more != nullptr) return BeginWithMore(scope, place, *name);
  return profctl_internal_span_begin(place, PROFCTL_KIND_SPAN, *name, nullptr, 0);
}

// Gives each of the scope's unrecorded blocks a span on a lane, which a capture shows as cut.
void Resume(Scope& scope) {
  const Ref held(NewRef(&scope.base));  // Reading the arguments can run any Python code.
  Ref kept;
  EventArgs args;
  const std::optional<profctl_text> name = TextOf(scope.name, kept);
  if (!name || (scope.more != nullptr && !args.Read(scope.more))) {
    // The error belongs to another block than the one that is running.
    PyErr_Clear();
    return profctl_internal_count_dropped();
  }
  for (; scope.unrecorded > 0; --scope.unrecorded) {
    if (scope.count == scope.capacity && !Grow(scope)) return profctl_internal_count_dropped();
    scope.entries[scope.count++] = {profctl_internal_span_resume(*name, args.data(), args.size()),
                                    &kUnknownBlock};
  }
}

[[gnu::noinline]] void ResumeOpenScopes() {
  while (maybe_open != nullptr && profctl_is_recording(PROFCTL_KIND_SPAN) != 0) {
    Scope& scope = *maybe_open;
    Unlist(scope);
    if (scope.unrecorded > 0) Resume(scope);
  }
}

[[gnu::noinline]] PyObject* EnterRecorded(Scope& scope) {
  if (maybe_open != nullptr) [[unlikely]] {
    ResumeOpenScopes();
  }
  if (on_milestone != nullptr && scope.form != Form::kSpan) [[unlikely]] {
    if (!CallOnMilestone()) return nullptr;
  }
  const void* frame = SuspendableCaller();
  const auto open = Begin(scope, frame != nullptr ? PROFCTL_ON_LANE : PROFCTL_ON_THREAD);
  if (!open) return nullptr;
  if (scope.count == scope.capacity && !Grow(scope)) {
    profctl_internal_end(&*open);
    return PyErr_NoMemory();
  }
  scope.entries[scope.count++] = {*open, frame, pthread_self()};
  return NewRef(Py_None);
}

PyObject* Enter(PyObject* self, PyObject* /*unused*/) {
  Scope& scope = ScopeOf(self);
  if (scope.form == Form::kSpan && profctl_is_recording(PROFCTL_KIND_SPAN) == 0) {
    ++scope.unrecorded;
    if (scope.link == nullptr) List(scope);
    return NewRef(Py_None);
  }
  return EnterRecorded(scope);
}

// A block that was entered while spans were off must not end the span of one that was recorded.
[[gnu::noinline]] void ExitRecorded(Scope& scope) {
  ResumeOpenScopes();
  const void* frame = SuspendableCaller();
  const pthread_t thread = pthread_self();
  const std::span<Entry> entries(scope.entries, scope.count);
  const auto end = [&](auto is_mine) {
    const auto found = std::find_if(entries.rbegin(), entries.rend(), is_mine);
    if (found == entries.rend()) return false;
    profctl_internal_end(&found->open);
    std::copy(found.base(), entries.end(), found.base() - 1);
    --scope.count;
    return true;
  };
  if (frame != nullptr && end([&](const Entry& entry) { return entry.frame == frame; })) return;
  if (end([&](const Entry& entry) { return entry.frame == nullptr && entry.thread == thread; }) ||
      end([](const Entry& entry) { return entry.frame == &kUnknownBlock; })) {
    return;
  }
  if (scope.unrecorded > 0) --scope.unrecorded;
}

PyObject* Exit(PyObject* self, PyObject* const* /*args*/, Py_ssize_t /*count*/) {
  Scope& scope = ScopeOf(self);
  if (scope.count == 1 && scope.entries->frame == nullptr &&
      scope.entries->thread == pthread_self()) {
    scope.count = 0;
    profctl_internal_end(&scope.entries->open);
  } else if (scope.count > 0 || profctl_is_recording(PROFCTL_KIND_SPAN) != 0) {
    ExitRecorded(scope);
  } else if (scope.unrecorded > 0) {
    --scope.unrecorded;
  }
  return NewRef(Py_None);
}

PyObject* Decorate(PyObject* self, PyObject* args, PyObject* keywords) {
  PyObject* function = nullptr;
  if (keywords != nullptr) return PyErr_Format(PyExc_TypeError, "a decorator takes one function");
  if (PyArg_UnpackTuple(args, "decorator", 1, 1, &function) == 0) return nullptr;
  return PyObject_CallFunctionObjArgs(decorator, self, function, nullptr);
}

// A copy is a new scope of the same kind, which nobody is inside.
PyObject* Reduce(PyObject* self, PyObject* /*unused*/) {
  const Scope& scope = ScopeOf(self);
  const Ref module(PyImport_ImportModule("profctl._recording"));
  const Ref remake(module ? PyObject_GetAttrString(module.get(), "remake") : nullptr);
  if (!remake) return nullptr;
  return Py_BuildValue("O(OOL)", remake.get(), scope.name,
                       scope.more != nullptr ? scope.more : Py_None,
                       static_cast<long long>(scope.number));
}

PyMethodDef with_methods[2] = {
    {"__enter__", Enter, METH_NOARGS},
    {"__exit__", AsMethod(Exit), METH_FASTCALL},
};

// Half of what `with span(...)` would cost is making and freeing the scope and its two bound
// methods. So plain spans come from a pool, where each keeps its methods.
constexpr size_t kPoolSize = 16;
constinit Scope* pool[kPoolSize] = {};

bool IsFree(Scope& scope) {
  // The pool holds one reference to it, and each method another.
  return Py_REFCNT(&scope.base) == 3 && Py_REFCNT(scope.bound[1]) == 1 &&
         Py_REFCNT(scope.bound[0]) == 1 && (scope.count | scope.unrecorded) == 0;
}

[[gnu::noinline]] PyObject* AddToPool(PyObject* name) {
  static constinit size_t added = 0;
  const Ref made(MakeScope(Form::kSpan, name, nullptr, 0));
  const Ref enter(made ? PyCFunction_NewEx(&with_methods[0], made.get(), nullptr) : nullptr);
  const Ref exit(enter ? PyCFunction_NewEx(&with_methods[1], made.get(), nullptr) : nullptr);
  if (!exit) return nullptr;
  Scope& scope = ScopeOf(NewRef(made.get()));
  scope.bound[0] = NewRef(enter.get());
  scope.bound[1] = NewRef(exit.get());
  // The scope that this evicts from the pool lives on as an ordinary scope.
  if (Scope* old = std::exchange(pool[added++ % kPoolSize], &scope)) {
    const Ref references[] = {Ref(std::exchange(old->bound[0], nullptr)),
                              Ref(std::exchange(old->bound[1], nullptr)), Ref(&old->base)};
  }
  return NewRef(made.get());
}

PyObject* TakeFromPool(PyObject* name) {
  for (Scope* scope : pool) {
    if (scope == nullptr) break;
    if (!IsFree(*scope)) continue;
    PyObject* taken = NewRef(&scope->base);
    if (scope->name != name) Assign(scope->name, name);
    return taken;
  }
  return AddToPool(name);
}

// The descriptor of with_methods[kWhich]. For a pooled scope it returns the cached bound method.
template <size_t kWhich>
struct WithMethod {
  static PyObject* Bind(PyObject* /*self*/, PyObject* object, PyObject* /*type*/) {
    if (object == nullptr || Py_TYPE(object) != scope_type) return NewRef(unbound);
    if (PyObject* bound = ScopeOf(object).bound[kWhich]) return NewRef(bound);
    return PyCFunction_NewEx(&with_methods[kWhich], object, nullptr);
  }

  static bool Add() {
    unbound = PyDescr_NewMethod(scope_type, &with_methods[kWhich]);
    PyType_Slot slots[] = {Slot(Py_tp_descr_get, Bind), {}};
    PyType_Spec spec{"profctl._native.WithMethod", sizeof(PyObject), 0, 0, slots};
    const Ref type(unbound != nullptr ? PyType_FromSpec(&spec) : nullptr);
    const Ref descriptor(type ? PyObject_CallNoArgs(type.get()) : nullptr);
    return descriptor &&
           PyObject_SetAttrString(reinterpret_cast<PyObject*>(scope_type),
                                  with_methods[kWhich].ml_name, descriptor.get()) == 0;
  }

  static constinit inline PyObject* unbound = nullptr;
};

}  // namespace

bool AddScopeType(PyObject* module) {
  static PyMethodDef methods[] = {{"__reduce__", Reduce, METH_NOARGS}, {}};
  PyType_Slot slots[] = {
      Slot(Py_tp_dealloc, Dealloc), Slot(Py_tp_call, Decorate), {Py_tp_methods, methods}, {}};
  PyType_Spec spec{"profctl._native.Scope", sizeof(Scope), 0, Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   slots};
  scope_type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
  return scope_type != nullptr && WithMethod<0>::Add() && WithMethod<1>::Add() &&
         PyModule_AddType(module, scope_type) == 0;
}

PyObject* Span(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count, PyObject* names) {
  if (count != 1) {
    return PyErr_Format(PyExc_TypeError, "span takes a name, and then only keyword arguments");
  }
  if (!PyUnicode_CheckExact(args[0])) [[unlikely]] {
    if (PyCallable_Check(args[0]) != 0 && names == nullptr) {
      return PyObject_CallFunctionObjArgs(decorator, Py_None, args[0], nullptr);
    }
    if (!CheckText(args[0], "a span's name")) return nullptr;
  }
  if (names == nullptr) return TakeFromPool(args[0]);
  PyObject* keywords = KeywordDict(names, args + 1);
  return keywords != nullptr ? MakeScope(Form::kSpan, args[0], keywords, 0) : nullptr;
}

PyObject* Step(PyObject* /*module*/, PyObject* number) {
  const int64_t value = PyLong_AsLongLong(number);
  if (value == -1 && PyErr_Occurred() != nullptr) return nullptr;
  return MakeScope(Form::kStep, Py_None, nullptr, value);
}

PyObject* Collective(PyObject* /*module*/, PyObject* args) {
  PyObject* name = nullptr;
  PyObject* group = nullptr;
  long long sequence = 0;
  if (PyArg_ParseTuple(args, "OOL", &name, &group, &sequence) == 0 ||
      !CheckText(name, "a collective's name") || !CheckText(group, "a group")) {
    return nullptr;
  }
  return MakeScope(Form::kCollective, name, NewRef(group), sequence);
}

PyObject* SetOnMilestone(PyObject* /*module*/, PyObject* on_first) {
  Assign(on_milestone, on_first);
  return NewRef(Py_None);
}

bool CallOnMilestone() {
  if (on_milestone == nullptr) return true;
  const Ref hook(NewRef(on_milestone));
  const Ref settled(PyObject_CallNoArgs(hook.get()));
  if (settled.get() == Py_True) Assign(on_milestone, Py_None);
  return settled.get() != nullptr;
}

PyObject* SetDecorator(PyObject* /*module*/, PyObject* decorate) {
  Assign(decorator, decorate);
  return NewRef(Py_None);
}

}  // namespace profctl::python
