// Polls the workers behind one entry of a list, at every address that its name has. It looks the
// name up again and again, since pods come and go. Not thread-safe.

#ifndef PROFCTL_CLIENT_WATCH_NAME_POLLER_H_
#define PROFCTL_CLIENT_WATCH_NAME_POLLER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "client/discovery/resolver.h"
#include "client/watch/host_poller.h"

namespace profctl::client::watch {

class NamePoller {
 public:
  // All but the address must outlive it.
  NamePoller(EventLoop& loop, Pacer& pacer, Resolver& resolver, const PollOptions& options,
             rpc::Address address);

  bool bare() const { return !address_.port; }

  // These as HostPoller's.
  bool searching() const;
  bool Ask(int64_t now_ns);
  void Excuse(int64_t now_ns);
  void List(const JobFilter* filter, int64_t now_ns, std::vector<const Reading*>& readings);

  // Decides which addresses count, after the loop has run.
  void Choose();

  // Stops listing the workers that are gone for good: those whose rank answers elsewhere, and
  // those of another job than `job`.
  void ForgetReplaced(const absl::flat_hash_set<int32_t>& live_ranks,
                      const std::optional<std::string>& job, int64_t now_ns);

 private:
  struct Ip {
    std::unique_ptr<HostPoller> host;
    bool kept = true;
    bool departed = false;  // The name no longer has it.
  };

  void Resolve(int64_t now_ns);

  EventLoop& loop_;
  Pacer& pacer_;
  Resolver& resolver_;
  const PollOptions& options_;
  const rpc::Address address_;
  std::map<std::string, Ip> ips_;
  Reading unresolved_;  // It stands in while there are none.
  std::shared_ptr<Resolver::Lookup> lookup_;
  int64_t lookup_ns_ = 0;
  bool live_ = false;  // A worker is answering at one of them.
};

}  // namespace profctl::client::watch

#endif  // PROFCTL_CLIENT_WATCH_NAME_POLLER_H_
