// Finds the workers that one entry of a list means, at every address that its name has.
// Not thread-safe.

#ifndef PROFCTL_CLIENT_DISCOVERY_NAME_SEARCH_H_
#define PROFCTL_CLIENT_DISCOVERY_NAME_SEARCH_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "client/discovery/contact.h"
#include "client/discovery/pacer.h"
#include "client/discovery/port_search.h"
#include "client/discovery/resolver.h"

namespace profctl::client {

class NameSearch {
 public:
  // What the searches of one discovery have in common.
  struct Shared {
    EventLoop& loop;
    const Targets& targets;
    Pacer pacer;
    Resolver resolver{targets.timeout_ns};
    absl::flat_hash_map<std::string, std::shared_ptr<Resolver::Lookup>> lookups;
  };

  // Both must outlive it.
  NameSearch(Shared& shared, const rpc::Address& address);

  bool resolving() const { return ips_.empty(); }

  // Makes the calls that are due. Returns true once it has put all that it found into `found`.
  bool Advance(int64_t now_ns, std::vector<Contact>& found);

 private:
  AddressChoice Choose() const;
  void Collect(std::vector<Contact>& found);

  Shared& shared_;
  const rpc::Address& address_;
  std::shared_ptr<Resolver::Lookup> lookup_;
  std::deque<PortSearch> ips_;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_NAME_SEARCH_H_
