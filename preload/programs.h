// Tells which programs are to be workers. Needs nothing but libc, and does not allocate.

#ifndef PROFCTL_PRELOAD_PROGRAMS_H_
#define PROFCTL_PRELOAD_PROGRAMS_H_

namespace profctl::preload {

// The paths that a process goes by. Each may be empty.
struct Program {
  const char* executable = "";  // With links followed.
  const char* invoked = "";     // As it was given to exec: perhaps a link or a script.
  const char* script = "";      // What a Python interpreter runs.
};

const char* BaseName(const char* path);

// Whether it is a shell, or a program whose job is to start others.
bool IsLauncher(const Program& program);

// `patterns` are globs, one to a line, for base names or, with a slash, for whole paths. A launcher
// matches only its own name, spelled out.
bool Matches(const Program& program, const char* patterns);

}  // namespace profctl::preload

#endif  // PROFCTL_PRELOAD_PROGRAMS_H_
