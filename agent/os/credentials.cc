#include "agent/os/credentials.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>

namespace profctl::agent {
namespace {

// pthread_sigmask leaves glibc's own signals out.
void MaskSetxid(int how) {
  constexpr int kSigSetxid = 33;
  const uint64_t signals = uint64_t{1} << (kSigSetxid - 1);
  syscall(SYS_rt_sigprocmask, how, &signals, nullptr, sizeof signals);
}

}  // namespace

Credentials Credentials::OfThisThread() {
  Credentials own;
  getresuid(&own.real_user, &own.effective_user, &own.saved_user);
  getresgid(own.groups.data(), &own.groups[1], &own.groups[2]);
  own.other_count = getgroups(0, nullptr);
  if (getgroups(own.other_groups.size(), own.other_groups.data()) < 0) own.other_groups = {};
  return own;
}

void DeferCredentialChanges() { MaskSetxid(SIG_BLOCK); }

bool ResumeCredentialChanges(const Credentials& expected) {
  const Credentials own = Credentials::OfThisThread();
  // The call that it missed may have gone back to root, which the next one then needs.
  if (own != expected && own.effective_user != 0 && (own.real_user == 0 || own.saved_user == 0)) {
    syscall(SYS_setresuid, -1, 0, -1);
  }
  MaskSetxid(SIG_UNBLOCK);
  return own == expected;
}

}  // namespace profctl::agent
