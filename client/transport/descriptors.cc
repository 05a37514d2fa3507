#include "client/transport/descriptors.h"

#include <sys/resource.h>

#include "absl/strings/str_cat.h"

namespace profctl::client {
namespace {

// For the standard streams, the output, gRPC's poller and the resolver.
constexpr size_t kOtherDescriptors = 16;

}  // namespace

void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);  // A failure shows in CheckDescriptors.
}

absl::Status CheckDescriptors(size_t workers) {
  rlimit limit{};
  const size_t needed = workers + kOtherDescriptors;
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || needed <= limit.rlim_cur) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "profctl needs at least ", needed,
      " open files for these workers, and cannot raise its limit past ", limit.rlim_cur,
      "; raise the hard limit (`ulimit -Hn`, LimitNOFILE= under systemd, --ulimit nofile= under "
      "Docker), or name fewer workers"));
}

}  // namespace profctl::client
