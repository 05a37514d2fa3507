#include "client/discovery/resolver.h"

#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <set>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "base/system_clock.h"
#include "base/text.h"

namespace profctl::client {
namespace {

constexpr size_t kThreads = 8;

Resolver::Answer LookUp(const std::string& name) {
  // No AI_ADDRCONFIG: it does not count loopback, and would hide ::1.
  const addrinfo hints{.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  const int error = getaddrinfo(name.c_str(), nullptr, &hints, &list);
  const int system_error = errno;
  std::set<std::string> ips;
  for (const addrinfo* each = list; each != nullptr; each = each->ai_next) {
    char ip[NI_MAXHOST];
    if (getnameinfo(each->ai_addr, each->ai_addrlen, ip, sizeof ip, nullptr, 0, NI_NUMERICHOST) ==
        0)
      ips.emplace(ip);
  }
  if (list != nullptr) freeaddrinfo(list);
  if (!ips.empty()) return std::vector<std::string>(ips.begin(), ips.end());
  const std::string start = "cannot resolve the host name " + name;
  if (error == 0 || error == EAI_NONAME) return absl::NotFoundError(start + "; check its spelling");
  return absl::UnavailableError(absl::StrCat(
      start, " (",
      error == EAI_SYSTEM ? std::generic_category().message(system_error) : gai_strerror(error),
      "); check its spelling and the name service"));
}

}  // namespace

// The pool's mutex guards all fields except the name.
struct Resolver::Lookup {
  std::string name;
  std::optional<int64_t> started_ns;
  std::optional<Answer> answer;
};

struct Resolver::Pool {
  void Work() {
    while (const std::shared_ptr<Lookup> lookup = Next()) {
      Answer answer = LookUp(lookup->name);
      const absl::MutexLock lock(mutex);
      starts_ns.erase(starts_ns.find(*lookup->started_ns));
      if (!lookup->answer) lookup->answer = std::move(answer);
    }
  }

  // Returns null if the thread should end.
  std::shared_ptr<Lookup> Next() {
    const absl::MutexLock lock(mutex);
    while (!queue.empty() && queue.front()->answer) queue.pop_front();
    if (queue.empty()) {
      --threads;
      return nullptr;
    }
    std::shared_ptr<Lookup> lookup = std::move(queue.front());
    queue.pop_front();
    lookup->started_ns = *starts_ns.insert(MonotonicNs());
    return lookup;
  }

  absl::Mutex mutex;
  std::deque<std::shared_ptr<Lookup>> queue ABSL_GUARDED_BY(mutex);
  std::multiset<int64_t> starts_ns ABSL_GUARDED_BY(mutex);  // Of the lookups under way.
  size_t threads ABSL_GUARDED_BY(mutex) = 0;
};

Resolver::Resolver(int64_t timeout_ns) : timeout_ns_(timeout_ns), pool_(std::make_shared<Pool>()) {}

Resolver::~Resolver() {
  const absl::MutexLock lock(pool_->mutex);
  pool_->queue.clear();
}

std::shared_ptr<Resolver::Lookup> Resolver::Start(std::string name) {
  auto lookup = std::make_shared<Lookup>(Lookup{.name = std::move(name)});
  const absl::MutexLock lock(pool_->mutex);
  pool_->queue.push_back(lookup);
  if (pool_->threads < kThreads) {
    std::thread([pool = pool_] { pool->Work(); }).detach();
    ++pool_->threads;
  }
  return lookup;
}

std::optional<Resolver::Answer> Resolver::Poll(Lookup& lookup) {
  const absl::MutexLock lock(pool_->mutex);
  std::optional<int64_t> since_ns = lookup.started_ns;
  if (!since_ns && pool_->starts_ns.size() == kThreads) since_ns = *pool_->starts_ns.rbegin();
  if (!lookup.answer && since_ns && MonotonicNs() - *since_ns >= timeout_ns_) {
    lookup.answer = absl::DeadlineExceededError(absl::StrCat(
        "cannot resolve the host name ", lookup.name, ": the name service was silent for ",
        FormatDuration(timeout_ns_), "; check it, or give IP addresses. --timeout waits longer"));
  }
  return lookup.answer;
}

std::optional<rpc::Address> WithoutLookup(const rpc::Address& address, const Targets& targets) {
  if (targets.connect.use_proxy || !address.ip.empty()) return address;
  // rpc::ParseAddress lets nothing else of these forms through.
  const bool numeric = absl::StrContains(address.host, ':') ||
                       address.host.find_first_not_of("0123456789.") == std::string::npos;
  if (!numeric) return std::nullopt;
  return rpc::Address{address.host, address.port, address.host, address.name};
}

rpc::Address AtIp(const rpc::Address& named, const std::string& ip) {
  return {named.host, named.port, ip, named.host};
}

Failure ExplainLookup(const absl::Status& error) {
  return {trace::WorkerStatus::kUnreachable, std::string(error.message()), true};
}

}  // namespace profctl::client
