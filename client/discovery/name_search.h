// Finds the workers behind one entry of a list, at every address that its name has. A search that
// polls looks the name up repeatedly, since pods come and go. Not thread-safe.

#ifndef PROFCTL_CLIENT_DISCOVERY_NAME_SEARCH_H_
#define PROFCTL_CLIENT_DISCOVERY_NAME_SEARCH_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/discovery/port_search.h"
#include "client/discovery/search_context.h"

namespace profctl::client {

class NameSearch {
 public:
  // `context` and `address` must outlive the search.
  NameSearch(SearchContext& context, const rpc::Address& address);

  bool bare() const { return !address_.port; }
  // Whether the first lookup is still under way.
  bool resolving() const { return ips_.empty() && !unresolved_.failure; }

  // Starts the lookup and the attempts that are due. Returns false if the pacer had no room for
  // some of them.
  bool Advance(int64_t now_ns);

  // For a search that asks once.
  bool done(int64_t now_ns) const;
  std::vector<Contact> TakeContacts();

  // The rest is for a search that polls.

  // Decides which addresses count and which workers are silent. Call it after the loop has run.
  void Update(int64_t now_ns);
  // Drops the workers that have been replaced, and the addresses that the name no longer has once
  // none of their workers is missed.
  void Forget(absl::FunctionRef<bool(const Contact&)> is_replaced);
  // These three do what PortSearch's do, over the name's addresses.
  bool searching() const;
  void ResetSilence(int64_t now_ns);
  void List(const JobFilter* filter, std::vector<const Contact*>& contacts) const;

 private:
  struct Ip {
    Ip(SearchContext& context, rpc::Address address) : search(context, std::move(address)) {}

    PortSearch search;
    bool kept = true;       // ChooseAddresses counts it.
    bool departed = false;  // The name no longer has it.
  };

  bool IsNeeded(const Ip& ip) const { return ip.kept || !has_worker_; }
  void Resolve(int64_t now_ns);
  void Choose();

  SearchContext& context_;
  const rpc::Address& address_;
  std::map<std::string, Ip> ips_;
  Contact unresolved_;  // Stands for the name while it has no address.
  std::shared_ptr<Resolver::Lookup> lookup_;
  bool looking_up_ = false;
  int64_t next_lookup_ns_ = 0;
  bool has_worker_ = false;
  bool one_machine_ = true;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_NAME_SEARCH_H_
