#include "tests/e2e/sources/restrictions.h"

#include <grp.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <stdexcept>
#include <string>

#include "tests/agent/seccomp_filter.h"

namespace profctl::testing {
namespace {

bool Apply(std::string_view how) {
  if (how == "refuse") return Forbid(SYS_perf_event_open);
  if (how == "harmless") return Forbid(SYS_acct);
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
