// Looks host names up with the system's resolver, on a few threads of its own. A lookup cannot be
// cancelled, so nobody ever waits for those threads. Call it from one thread.
//
//   const auto lookup = resolver.Start("node1");
//   while (!(answer = resolver.Poll(*lookup))) loop.RunUntil(...);

#ifndef PROFCTL_CLIENT_DISCOVERY_RESOLVER_H_
#define PROFCTL_CLIENT_DISCOVERY_RESOLVER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/transport/failure.h"
#include "client/transport/targets.h"

namespace profctl::client {

class Resolver {
 public:
  // Numeric addresses, sorted, and at least one.
  using Answer = absl::StatusOr<std::vector<std::string>>;
  struct Lookup;

  explicit Resolver(int64_t timeout_ns);
  Resolver(const Resolver&) = delete;
  Resolver& operator=(const Resolver&) = delete;
  ~Resolver();

  std::shared_ptr<Lookup> Start(std::string name);

  // Returns nothing while the lookup is under way. The timeout counts from when a thread starts on
  // it. A queued lookup also fails once every thread has been stuck for that long.
  std::optional<Answer> Poll(Lookup& lookup);

 private:
  struct Pool;

  const int64_t timeout_ns_;
  const std::shared_ptr<Pool> pool_;
};

// Returns the address ready to connect to, or nothing if it needs a lookup. A proxy does its own
// lookups.
std::optional<rpc::Address> WithoutLookup(const rpc::Address& address, const Targets& targets);

// Returns one of the addresses of a name, shown under that name.
rpc::Address AtIp(const rpc::Address& named, const std::string& ip);

Failure ExplainLookup(const absl::Status& error);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_RESOLVER_H_
