#include "server/net/preconditions.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <latch>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "agent/os/background_thread.h"
#include "server/net/socket.h"

namespace profctl::server {
namespace {

absl::Status CheckDescriptors() {
  constexpr size_t kNeeded = 16;
  std::vector<Socket> held;
  held.reserve(kNeeded);
  while (held.size() < kNeeded) {
    if (!held.emplace_back([] { return socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0); }).ok()) {
      return absl::ErrnoToStatus(errno,
                                 absl::StrCat("serving needs ", kNeeded, " spare descriptors"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckThreads() {
  // gRPC's pool has a thread for each core, within these bounds. The rest are its timer's, its
  // pollers' and our own.
  const size_t needed = std::clamp(std::thread::hardware_concurrency(), 4U, 16U) + 12;
  std::latch done(1);
  std::vector<std::thread> threads;
  threads.reserve(needed);
  absl::Status status;
  while (threads.size() < needed && status.ok()) {
    auto thread = agent::StartBackgroundThread("profctl-probe", [&done] { done.wait(); });
    status = thread.status();
    if (thread.ok()) threads.push_back(*std::move(thread));
  }
  done.count_down();
  for (std::thread& thread : threads) thread.join();
  if (status.ok()) return status;
  return absl::ResourceExhaustedError(
      absl::StrCat("serving needs room for ", needed, " threads: ", status.message()));
}

absl::Status CheckPollStrategy() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the caller's thread.
  const char* strategies = std::getenv("GRPC_POLL_STRATEGY");
  if (strategies == nullptr) return absl::OkStatus();
  for (const std::string_view strategy : absl::StrSplit(strategies, ',')) {
    if (strategy == "all" || strategy == "epoll1" || strategy == "poll") return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      absl::StrCat("GRPC_POLL_STRATEGY is '", strategies,
                   "', and the agent's gRPC needs all, epoll1 or poll in that list"));
}

}  // namespace

absl::Status CheckGrpcCanStart() {
  absl::Status status = CheckPollStrategy();
  if (status.ok()) status = CheckDescriptors();
  return status.ok() ? CheckThreads() : status;
}

}  // namespace profctl::server
