#include "analysis/frame.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace profctl::analysis {

Frame Frame::Parse(std::string_view text) {
  const size_t open = text.find(" (");
  if (open == std::string_view::npos || !text.ends_with(')')) return {text};
  const std::string_view source = text.substr(open + 2, text.size() - open - 3);
  const size_t colon = source.rfind(':');
  if (colon == std::string_view::npos || colon + 1 == source.size() ||
      !std::ranges::all_of(source.substr(colon + 1), absl::ascii_isdigit)) {
    return {text};
  }
  return {text.substr(0, open), source, source.substr(0, colon)};
}

// A frame does not name its library, so the C library's functions are recognised by their names.
bool IsNativeRuntime(std::string_view frame) {
  constexpr std::string_view kPrefixes[] = {"_",         "[",         "std::",
                                            "Py_",       "pthread_",  "sem_",
                                            "futex",     "lll_",      "do_futex",
                                            "cnd_",      "mtx_",      "epoll_",
                                            "clock_",    "absl::",    "profctl_",
                                            "profctl::", "operator ", "new_sem_",
                                            "gomp_",     "GOMP_",     "execute_native_thread"};
  constexpr std::string_view kNames[] = {"read",
                                         "readv",
                                         "pread",
                                         "pread64",
                                         "write",
                                         "writev",
                                         "pwrite",
                                         "pwrite64",
                                         "recv",
                                         "recvfrom",
                                         "recvmsg",
                                         "send",
                                         "sendto",
                                         "sendmsg",
                                         "accept",
                                         "accept4",
                                         "connect",
                                         "poll",
                                         "ppoll",
                                         "select",
                                         "pselect",
                                         "sleep",
                                         "usleep",
                                         "nanosleep",
                                         "pause",
                                         "syscall",
                                         "sched_yield",
                                         "wait",
                                         "wait4",
                                         "waitpid",
                                         "waitid",
                                         "sigwait",
                                         "sigtimedwait",
                                         "sigsuspend",
                                         "open",
                                         "open64",
                                         "openat",
                                         "close",
                                         "ioctl",
                                         "fcntl",
                                         "flock",
                                         "fsync",
                                         "fdatasync",
                                         "fread",
                                         "fwrite",
                                         "fgets",
                                         "getc",
                                         "getchar",
                                         "getline",
                                         "getdelim",
                                         "malloc",
                                         "free",
                                         "memcpy",
                                         "memmove",
                                         "memset",
                                         "raise",
                                         "abort",
                                         "gsignal",
                                         "clone",
                                         "clone3",
                                         "start_thread",
                                         "take_gil",
                                         "gettimeofday",
                                         "printf",
                                         "fprintf",
                                         "vfprintf",
                                         "buffered_vfprintf",
                                         "new_do_write",
                                         "fflush",
                                         "fputs",
                                         "fputc",
                                         "puts",
                                         "putchar",
                                         "fopen",
                                         "fclose",
                                         "fscanf",
                                         "getaddrinfo",
                                         "system",
                                         "do_system",
                                         "popen",
                                         "pclose",
                                         "sync",
                                         "msync",
                                         "rename",
                                         "unlink",
                                         "stat",
                                         "mmap",
                                         "munmap"};
  // A template's name may come after its return type.
  const std::string_view head = frame.substr(0, frame.find_first_of("<("));
  const bool is_pythons =
      frame.size() > 2 && frame.starts_with("Py") && absl::ascii_isupper(frame[2]);
  return is_pythons || absl::StrContains(frame, "+0x") || absl::StrContains(head, " std::") ||
         std::ranges::any_of(kPrefixes,
                             [frame](auto prefix) { return frame.starts_with(prefix); }) ||
         std::ranges::find(kNames, frame.substr(0, frame.find('@'))) != std::end(kNames);
}

}  // namespace profctl::analysis
