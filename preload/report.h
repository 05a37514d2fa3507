// Tells `profctl run` of a failure in a process that it started, which must not print. Needs
// nothing but libc.

#ifndef PROFCTL_PRELOAD_REPORT_H_
#define PROFCTL_PRELOAD_REPORT_H_

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>

#include "preload/handover.h"

namespace profctl::preload {

// Adds the line "PROGRAM FAILURE: CAUSE" to the errors in the run's folder, if that is still there.
inline void Report(const char* folder, const char* failure, const char* cause) {
  char path[PATH_MAX];
  std::snprintf(path, sizeof path, "%s%s", folder, kErrorsFile);
  const int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (fd < 0) return;
  dprintf(fd, "%s %s: %s\n", program_invocation_short_name, failure, cause);
  close(fd);
}

}  // namespace profctl::preload

#endif  // PROFCTL_PRELOAD_REPORT_H_
