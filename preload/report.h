// Tells `profctl run` of a failure in a process that it started, which must not print. Needs
// nothing but libc.

#ifndef PROFCTL_PRELOAD_REPORT_H_
#define PROFCTL_PRELOAD_REPORT_H_

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <ctime>

#include "preload/handover.h"

namespace profctl::preload {

// Leaves the message "PROGRAM FAILURE: CAUSE" in the run's folder, if that is still there.
inline void Report(const char* folder, const char* failure, const char* cause) {
  if (*folder == '\0') return;
  constexpr size_t kLinkBytes = 1024;  // The most that XFS takes.
  char message[kLinkBytes];
  std::snprintf(message, sizeof message, "%s %s: %s", program_invocation_short_name, failure,
                cause);
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  char path[PATH_MAX];
  std::snprintf(path, sizeof path, "%s/%s%ld%09ld-%d", folder, kErrorPrefix, now.tv_sec,
                now.tv_nsec, getpid());
  if (symlink(message, path) != 0) mkdir(path, 0700);
}

}  // namespace profctl::preload

#endif  // PROFCTL_PRELOAD_REPORT_H_
