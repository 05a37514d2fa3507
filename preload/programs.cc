#include "preload/programs.h"

#include <fnmatch.h>

#include <climits>
#include <cstring>
#include <initializer_list>

namespace profctl::preload {
namespace {

constexpr const char* kLaunchers[] = {
    // Shells.
    "ash", "bash", "busybox", "csh", "dash", "fish", "ksh", "mksh", "sh", "tcsh", "zsh",
    // Programs that run one other.
    "chrt", "conda", "env", "flock", "ionice", "mamba", "micromamba", "nice", "nohup", "numactl",
    "pixi", "poetry", "prlimit", "profctl", "setpriv", "setsid", "ssh", "stdbuf", "sudo", "taskset",
    "time", "timeout", "unshare", "uv", "xargs",
    // Launchers of distributed jobs.
    "accelerate", "deepspeed", "deepspeed.launcher.launch", "horovodrun", "hydra_pmi_proxy",
    "mpiexec", "mpiexec.hydra", "mpirun", "orted", "orterun", "prted", "prterun", "srun",
    "torch.distributed.launch", "torch.distributed.run", "torchrun"};

bool Equal(const char* a, const char* b) { return std::strcmp(a, b) == 0; }

bool IsLauncherName(const char* name) {
  for (const char* launcher : kLaunchers) {
    if (Equal(name, launcher)) return true;
  }
  return false;
}

bool MatchesOne(const Program& program, const char* pattern) {
  if (IsLauncher(program) && !IsLauncherName(pattern)) return false;
  const bool whole = std::strchr(pattern, '/') != nullptr;
  for (const char* path : {program.executable, program.invoked, program.script}) {
    if (*path != '\0' && fnmatch(pattern, whole ? path : BaseName(path), 0) == 0) return true;
  }
  return false;
}

}  // namespace

const char* BaseName(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return slash != nullptr ? slash + 1 : path;
}

bool IsLauncher(const Program& program) {
  return IsLauncherName(BaseName(program.executable)) ||
         IsLauncherName(BaseName(program.invoked)) || IsLauncherName(BaseName(program.script));
}

bool Matches(const Program& program, const char* patterns) {
  while (*patterns != '\0') {
    const size_t size = std::strcspn(patterns, "\n");
    if (char pattern[PATH_MAX]; size < sizeof pattern) {
      std::memcpy(pattern, patterns, size);
      pattern[size] = '\0';
      if (MatchesOne(program, pattern)) return true;
    }
    patterns += size + (patterns[size] == '\n' ? 1 : 0);
  }
  return false;
}

}  // namespace profctl::preload
