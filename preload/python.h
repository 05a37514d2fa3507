// What a Python interpreter is told to do. Needs nothing but libc, and does not allocate.

#ifndef PROFCTL_PRELOAD_PYTHON_H_
#define PROFCTL_PRELOAD_PYTHON_H_

namespace profctl::preload {

struct PythonCommand {
  bool is_python = false;
  const char* script = "";  // Or the module.
  // It has -I, -E or -S, so it does not run a sitecustomize from PYTHONPATH.
  bool skips_site = false;
  // multiprocessing started it, to run a function of the job's.
  bool is_spawned = false;
  // multiprocessing started it for its own needs: a tracker or a fork server.
  bool is_service = false;
};

// `arguments` come after the program's name, and end with null. For any other program the result
// has nothing set.
PythonCommand ReadPythonCommand(const char* executable, const char* const* arguments);

// Whether the package can be imported by the interpreter whose Py_GetVersion gives `version`.
bool CanImportPackage(const char* version);

}  // namespace profctl::preload

#endif  // PROFCTL_PRELOAD_PYTHON_H_
