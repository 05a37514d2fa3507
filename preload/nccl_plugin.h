// Has NCCL load the agent as its profiler plugin, unless the job has a plugin of its own. NCCL
// reads the variable when it makes its first communicator. Needs nothing but libc.

#ifndef PROFCTL_PRELOAD_NCCL_PLUGIN_H_
#define PROFCTL_PRELOAD_NCCL_PLUGIN_H_

#include <dlfcn.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace profctl::preload {

inline constexpr char kNcclPluginVariable[] = "NCCL_PROFILER_PLUGIN";

inline bool SetsNcclPlugin(const char* setting) {
  constexpr size_t kSize = sizeof kNcclPluginVariable - 1;
  return std::strncmp(setting, kNcclPluginVariable, kSize) == 0 && setting[kSize] == '=';
}

// NOLINTBEGIN(concurrency-mt-unsafe): dlerror is per thread, and serving reads variables anyway.

// NCCL's files of settings do not override the environment, so the agent must not hide them.
inline bool FileNamesNcclPlugin(const char* path) {
  std::FILE* file = std::fopen(path, "re");
  if (file == nullptr) return false;
  bool found = false;
  for (char line[PATH_MAX]; !found && std::fgets(line, sizeof line, file) != nullptr;) {
    found = SetsNcclPlugin(line);
  }
  std::fclose(file);
  return found;
}

inline bool JobChoosesNcclPlugin() {
  if (const char* chosen = std::getenv(kNcclPluginVariable)) {
    // A parent's copy of the agent gives way to the one that serves in this process.
    const char* slash = std::strrchr(chosen, '/');
    return std::strcmp(slash != nullptr ? slash + 1 : chosen, "libprofctl.so") != 0;
  }
  char path[PATH_MAX] = "";
  if (const char* given = std::getenv("NCCL_CONF_FILE"); given != nullptr && *given != '\0') {
    std::snprintf(path, sizeof path, "%s", given);
  } else if (const char* home = std::getenv("HOME")) {
    std::snprintf(path, sizeof path, "%s/.nccl.conf", home);
  }
  if (FileNamesNcclPlugin(path) || FileNamesNcclPlugin("/etc/nccl.conf")) return true;
  // This searches as NCCL will, and runs none of the library's code. It sets no error for a library
  // that exists and is not loaded.
  dlerror();
  void* loaded = dlopen("libnccl-profiler.so", RTLD_LAZY | RTLD_NOLOAD);
  if (loaded != nullptr) dlclose(loaded);
  return loaded != nullptr || dlerror() == nullptr;
}

// NOLINTEND(concurrency-mt-unsafe)

// `plugin` is a path, or NCCL's word for the program itself. This takes the dynamic loader's lock.
// Returns false if the job chooses for itself.
inline bool InstallNcclPlugin(const char* plugin) {
  if (JobChoosesNcclPlugin()) return false;
  // setenv may free the array that another thread's getenv is reading. So the variable goes into a
  // copy, and neither array is ever freed.
  char** old = environ;
  size_t count = 0;
  while (old != nullptr && old[count] != nullptr) ++count;
  auto** copy = static_cast<char**>(std::calloc(count + 2, sizeof(char*)));
  if (copy == nullptr) return true;
  size_t kept = 0;
  for (size_t i = 0; i < count; ++i) {
    if (!SetsNcclPlugin(old[i])) copy[kept++] = old[i];
  }
  // It goes last, since setproctitle takes the room of the first variables, while they follow argv.
  if (asprintf(&copy[kept], "%s=%s", kNcclPluginVariable, plugin) < 0) {
    std::free(static_cast<void*>(copy));
    return true;
  }
  __atomic_store_n(&environ, copy, __ATOMIC_RELEASE);
  return true;
}

}  // namespace profctl::preload

#endif  // PROFCTL_PRELOAD_NCCL_PLUGIN_H_
