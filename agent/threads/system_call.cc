#include "agent/threads/system_call.h"

#include <sys/syscall.h>

#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "agent/os/proc_file.h"

namespace profctl::agent {
namespace {

// clang-format off
#define CALL(name) {SYS_##name, #name}
constexpr std::pair<int64_t, std::string_view> kNames[] = {
    CALL(futex), CALL(read), CALL(write), CALL(poll), CALL(ppoll), CALL(select), CALL(pselect6),
    CALL(epoll_wait), CALL(epoll_pwait), CALL(nanosleep), CALL(clock_nanosleep), CALL(pause),
    CALL(restart_syscall), CALL(sched_yield), CALL(sched_setaffinity), CALL(membarrier),
    CALL(readv), CALL(writev), CALL(pread64), CALL(pwrite64), CALL(preadv), CALL(pwritev),
    CALL(preadv2), CALL(pwritev2), CALL(sendfile), CALL(splice), CALL(vmsplice), CALL(tee),
    CALL(copy_file_range), CALL(readahead), CALL(fadvise64), CALL(ioctl), CALL(fcntl), CALL(flock),
    CALL(open), CALL(openat), CALL(creat), CALL(close), CALL(lseek), CALL(stat), CALL(fstat),
    CALL(lstat), CALL(newfstatat), CALL(statfs), CALL(fstatfs), CALL(access), CALL(faccessat),
    CALL(getdents), CALL(getdents64), CALL(readlink), CALL(readlinkat), CALL(chdir), CALL(mkdir),
    CALL(mkdirat), CALL(rmdir), CALL(rename), CALL(renameat), CALL(renameat2), CALL(link),
    CALL(linkat), CALL(symlink), CALL(unlink), CALL(unlinkat), CALL(chmod), CALL(fchmod),
    CALL(getxattr), CALL(truncate), CALL(ftruncate), CALL(fallocate), CALL(fsync), CALL(fdatasync),
    CALL(sync), CALL(syncfs), CALL(sync_file_range), CALL(msync), CALL(mmap), CALL(munmap),
    CALL(mremap), CALL(mprotect), CALL(madvise), CALL(brk), CALL(mlock), CALL(mlockall),
    CALL(mbind), CALL(move_pages), CALL(socket), CALL(connect), CALL(accept), CALL(accept4),
    CALL(sendto), CALL(recvfrom), CALL(sendmsg), CALL(recvmsg), CALL(sendmmsg), CALL(recvmmsg),
    CALL(shutdown), CALL(clone), CALL(fork), CALL(vfork), CALL(execve), CALL(exit),
    CALL(exit_group), CALL(wait4), CALL(waitid), CALL(kill), CALL(tgkill), CALL(rt_sigsuspend),
    CALL(rt_sigtimedwait), CALL(semop), CALL(semtimedop), CALL(msgsnd), CALL(msgrcv),
    CALL(mq_timedsend), CALL(mq_timedreceive), CALL(io_submit), CALL(io_getevents),
    CALL(getrandom), CALL(process_vm_readv), CALL(process_vm_writev), CALL(perf_event_open),
    // These are newer than the oldest kernel headers that the build supports.
    {332, "statx"}, {333, "io_pgetevents"}, {426, "io_uring_enter"}, {435, "clone3"},
    {437, "openat2"}, {441, "epoll_pwait2"}, {449, "futex_waitv"}, {455, "futex_wait"}};
#undef CALL
// clang-format on

// The file's words after the number: di, si, dx, r10, r8 and r9 if it is in a call, then sp and ip.
constexpr size_t kFields[] = {5, 4, 1, 10, 8, 9, kStackPointer, kProgramCounter};

}  // namespace

KernelEntry ReadKernelEntry(uint32_t tid) {
  char buffer[256];
  std::string_view text =
      ReadProcFile(absl::StrCat("/proc/self/task/", tid, "/syscall").c_str(), buffer);
  const std::string_view first = TakeWord(text);
  if (first == "running") return {.kind = KernelEntry::Kind::kRunning};
  KernelEntry entry{.kind = KernelEntry::Kind::kBlocked};
  std::span<const size_t> fields = kFields;
  if (const std::optional<uint64_t> number = ParseNumber(first)) {
    entry.system_call = static_cast<int64_t>(*number);
  } else {
    fields = fields.last(2);
  }
  for (const size_t field : fields) {
    const std::optional<uint64_t> value = ParseNumber(absl::StripPrefix(TakeWord(text), "0x"), 16);
    if (!value) return {};
    entry.registers[field] = *value;
    entry.known |= RegisterBit(field);
  }
  return entry;
}

std::string SystemCallName(int64_t number) {
  if (number < 0) return "";
  for (const auto& [each, name] : kNames) {
    if (each == number) return std::string(name);
  }
  return absl::StrCat("syscall_", number);
}

}  // namespace profctl::agent
