#include "tests/e2e/sources/restrictions.h"

#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <stdexcept>
#include <string>

namespace profctl::testing {
namespace {

bool Forbid(uint32_t call, uint32_t action) {
  sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, action),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog program{std::size(filter), filter};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

bool Apply(std::string_view how) {
  if (how == "refuse") return Forbid(SYS_perf_event_open, SECCOMP_RET_ERRNO | EPERM);
  if (how == "kill") {
    return Forbid(SYS_perf_event_open, SECCOMP_RET_KILL_PROCESS) &&
           Forbid(SYS_process_vm_readv, SECCOMP_RET_KILL_PROCESS);
  }
  if (how == "nobody") {
    constexpr uid_t kNobody = 65534;
    return geteuid() != 0 ||
           (setgroups(0, nullptr) == 0 && setgid(kNobody) == 0 && setuid(kNobody) == 0);
  }
  const rlimit none{0, 0};
  const rlimit few{64, 64};
  if (how == "no_memlock") return setrlimit(RLIMIT_MEMLOCK, &none) == 0;
  return how == "few_files" && setrlimit(RLIMIT_NOFILE, &few) == 0;
}

}  // namespace

void Restrict(std::string_view how) {
  if (!Apply(how)) throw std::runtime_error("cannot apply " + std::string(how));
}

}  // namespace profctl::testing
