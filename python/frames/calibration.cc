#include "python/frames/calibration.h"

#include <python3.12/Python.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "python/frames/frame_chain.h"
#include "python/frames/memory.h"
#include "python/frames/stack_text.h"

namespace profctl::frames {
namespace {

// The probe's values are distinctive, so that each field can be found. A code object's first
// traceable instruction comes after one for each of its cells, and one for all its free variables.
// The line numbers are ones that no other field has, and the names have characters of three widths.
// Those are put in afterwards, since compiling them would import unicodedata. The call through
// `map` makes a shim frame.
constexpr char kProbe[] = R"(
import sys
def facts(frame):
    code = frame.f_code
    qualified = getattr(code, "co_qualname", code.co_name)
    return (code, code.co_name, qualified, code.co_filename, code.co_linetable,
            code.co_firstlineno, frame.f_lasti)
def text(frames):
    lines = "".join(f"{f.f_code.co_filename}:{f.f_lineno} {f.f_code.co_name}\n" for f in frames)
    functions = "".join(f"{facts(f)[2]} (é€:{f.f_code.co_firstlineno})\n" for f in frames)
    return lines.encode(), functions.encode()
def outer():
    a = b = c = 0
    def inner(_):
        d = e = f = g = h = i = lambda: (a, b, d, e, f, g, h, i)
        frames = sys._getframe(), sys._getframe(1)
        return look(frames, facts, text)
    inner.__code__ = inner.__code__.replace(co_firstlineno=7001, co_name="inné", co_filename="/é€")
    return next(map(inner, [lambda: c]))
outer.__code__ = outer.__code__.replace(co_firstlineno=9001, co_filename="/é€")
outer()
)";
constexpr int32_t kFirstTraceable[] = {7, 3};

// How far into each structure the search goes.
constexpr size_t kThreadBytes = 256;
constexpr size_t kHolderBytes = 24;
constexpr size_t kFrameBytes = 128;
constexpr size_t kHeadBytes = 128;

class Owned {
 public:
  explicit Owned(PyObject* object) : object_(object) {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { Py_DecRef(object_); }

  PyObject* get() const { return object_; }

 private:
  PyObject* object_;
};

// What the public API says of a frame.
struct Facts {
  PyObject* code = nullptr;
  PyObject* name = nullptr;
  PyObject* qualified_name = nullptr;
  PyObject* file = nullptr;
  PyObject* line_table = nullptr;
  int first_line = 0;
  int instruction_offset = 0;
};

// Runs inside the probe's innermost call. The first frame is the innermost.
class Search {
 public:
  Search(Layout& layout, const Facts (&frames)[2]) : layout_(layout), frames_(frames) {}

  const char* Run() {
    if (!FindCode()) return "this interpreter's code objects are not laid out as expected";
    if (!FindData()) return "this interpreter's strings are not laid out as expected";
    if (!FindChain()) return "this interpreter's frames are not laid out as expected";
    return nullptr;
  }

 private:
  // Finds the last field that has the wanted value in both code objects.
  template <typename T, typename Wanted>
  bool FindInCode(size_t& offset, Wanted wanted) {
    for (offset = layout_.code_bytes / sizeof(T) * sizeof(T); offset > kObjectSize;) {
      offset -= sizeof(T);
      const auto has = [&](size_t index) {
        return Load<T>(memory_, Address(frames_[index].code) + offset) == wanted(index);
      };
      if (has(0) && has(1)) return true;
    }
    return false;
  }

  bool FindObject(size_t& offset, PyObject* Facts::* member) {
    return FindInCode<uint64_t>(offset, [&](size_t i) { return Address(frames_[i].*member); });
  }

  bool FindCode() {
    auto* type = reinterpret_cast<PyObject*>(Py_TYPE(frames_[0].code));
    const Owned bytes(PyObject_GetAttrString(type, "__basicsize__"));
    if (bytes.get() == nullptr) return false;
    const Owned item_bytes(PyObject_GetAttrString(type, "__itemsize__"));
    if (item_bytes.get() == nullptr) return false;
    layout_.code_type = Address(type);
    layout_.code_bytes = PyLong_AsSize_t(bytes.get());
    layout_.inline_instructions = PyLong_AsSize_t(item_bytes.get()) != 0;
    return layout_.code_bytes <= kMaxViewBytes && FindObject(layout_.code_name, &Facts::name) &&
           FindObject(layout_.code_qualified_name, &Facts::qualified_name) &&
           FindObject(layout_.code_file, &Facts::file) &&
           FindObject(layout_.code_line_table, &Facts::line_table) &&
           FindInCode<int32_t>(layout_.code_first_line,
                               [&](size_t i) { return frames_[i].first_line; }) &&
           (!layout_.inline_instructions ||
            FindInCode<int32_t>(layout_.code_first_traceable,
                                [](size_t i) { return kFirstTraceable[i]; }));
  }

  bool FindContents(size_t& offset, PyObject* object, std::string_view contents) {
    for (offset = kObjectSize; offset < kHeadBytes; offset += kWord) {
      const char* view = memory_.View(Address(object) + offset, contents.size());
      if (view != nullptr && std::string_view(view, contents.size()) == contents) return true;
    }
    return false;
  }

  bool FindData() {
    const char* table = PyBytes_AsString(frames_[0].line_table);
    layout_.bytes_data = Address(table) - Address(frames_[0].line_table);
    return table != nullptr && FindContents(layout_.text_data, frames_[0].name, "inn\xe9") &&
           FindContents(layout_.ascii_data, frames_[1].name, "outer");
  }

  bool FindChain() {
    for (size_t& at = layout_.thread_frame = 0; at < kThreadBytes; at += kWord) {
      layout_.holder_frame.reset();
      if (FindFrameFields()) return true;
      for (size_t holder = 0; holder < kHolderBytes; holder += kWord) {
        layout_.holder_frame = holder;
        if (FindFrameFields()) return true;
      }
    }
    return false;
  }

  bool FindFrameFields() {
    const uint64_t frame = InnermostFrame(layout_, memory_, thread_state_);
    if (memory_.View(frame, kWord) == nullptr) return false;
    for (size_t& code = layout_.frame_code = 0; code < kFrameBytes; code += kWord) {
      if ((Load<uint64_t>(memory_, frame + code) & ~kReferenceFlags) != Address(frames_[0].code)) {
        continue;
      }
      for (size_t& at = layout_.frame_instruction = 0; at < kFrameBytes; at += sizeof(int32_t)) {
        for (size_t& link = layout_.frame_previous = 0; link < kFrameBytes; link += kWord) {
          FrameChain chain(layout_, memory_, thread_state_);
          if (!Is(chain.Next(), frames_[0])) break;
          // There may be a shim between the two.
          for (int step = 0; step < 2; ++step) {
            if (Is(chain.Next(), frames_[1])) return true;
          }
        }
      }
    }
    return false;
  }

  static bool Is(const std::optional<Frame>& frame, const Facts& facts) {
    return frame && frame->code == Address(facts.code) &&
           frame->instruction == facts.instruction_offset / int{kInstructionBytes};
  }

  Layout& layout_;
  const Facts (&frames_)[2];
  const uint64_t thread_state_ = Address(PyThreadState_Get());
  CheckedMemory memory_{agent::MemoryCopier{}};
};

struct Attempt {
  Layout& layout;
  const char* failure = "the Python code that examines the interpreter could not be run";
};

// The probe's frames do not change during this call, so the facts about them stay true.
const char* Examine(Layout& layout, PyObject* arguments, const char* not_run) {
  PyObject* frames[2] = {};
  PyObject* facts_of = nullptr;
  PyObject* text_of = nullptr;
  if (PyArg_ParseTuple(arguments, "(OO)OO", &frames[0], &frames[1], &facts_of, &text_of) == 0) {
    return not_run;
  }
  Facts facts[2];
  for (size_t index = 0; index < 2; ++index) {
    Facts& each = facts[index];  // The frame keeps these objects alive.
    const Owned tuple(PyObject_CallFunctionObjArgs(facts_of, frames[index], nullptr));
    if (tuple.get() == nullptr ||
        PyArg_ParseTuple(tuple.get(), "OOOOOii", &each.code, &each.name, &each.qualified_name,
                         &each.file, &each.line_table, &each.first_line,
                         &each.instruction_offset) == 0) {
      return not_run;
    }
  }
  if (const char* failure = Search(layout, facts).Run()) return failure;

  const Owned texts(PyObject_CallFunctionObjArgs(text_of, PyTuple_GetItem(arguments, 0), nullptr));
  const char* lines = nullptr;
  const char* functions = nullptr;
  if (texts.get() == nullptr || PyArg_ParseTuple(texts.get(), "yy", &lines, &functions) == 0) {
    return not_run;
  }
  // Read with checks first, to the end of the chain, so that the unchecked reading is safe.
  const uint64_t thread_state = Address(PyThreadState_Get());
  char out[1024];
  const agent::FramesWritten written = WriteFunctions(layout, {}, thread_state, out, sizeof out);
  const bool agrees = (written.whole || written.bytes > sizeof out / 4) &&
                      std::string_view(out, written.bytes).starts_with(functions) &&
                      std::string_view(out, WriteOwnLines(layout, thread_state, out, sizeof out))
                          .starts_with(lines);
  return agrees ? nullptr : "this interpreter's frames do not read as sys._getframe gives them";
}

PyObject* Look(PyObject* capsule, PyObject* arguments) {
  auto& attempt = *static_cast<Attempt*>(PyCapsule_GetPointer(capsule, nullptr));
  attempt.failure = Examine(attempt.layout, arguments, attempt.failure);
  return PyErr_Occurred() != nullptr ? nullptr : Py_BuildValue("");
}

void RunProbe(Attempt& attempt) {
  static PyMethodDef definition = {"look", Look, METH_VARARGS, nullptr};
  const Owned capsule(PyCapsule_New(&attempt, nullptr, nullptr));
  if (capsule.get() == nullptr) return;
  const Owned look(PyCFunction_NewEx(&definition, capsule.get(), nullptr));
  if (look.get() == nullptr) return;
  const Owned globals(
      Py_BuildValue("{sOsO}", "look", look.get(), "__builtins__", PyEval_GetBuiltins()));
  if (globals.get() == nullptr) return;
  const Owned code(Py_CompileString(kProbe, "<profctl>", Py_file_input));
  if (code.get() == nullptr) return;
  Py_DecRef(PyEval_EvalCode(code.get(), globals.get(), globals.get()));
}

}  // namespace

const char* Calibrate(Layout& layout) {
  Attempt attempt{layout};
  RunProbe(attempt);
  // A KeyboardInterrupt was meant for the job, so it is raised again there.
  if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt) != 0) PyErr_SetInterrupt();
  PyErr_Clear();
  return attempt.failure;
}

}  // namespace profctl::frames
