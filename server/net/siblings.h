// Lets the agents on one host find each other, so that a client need reach only one of them.
//
// Each agent binds names in the abstract namespace of Unix sockets. Those belong to the network
// namespace, as ports do, need no folder, and vanish with their process however it ends. A worker
// that is stopped or hung is still listed. Thread-safe.

#ifndef PROFCTL_SERVER_NET_SIBLINGS_H_
#define PROFCTL_SERVER_NET_SIBLINGS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/mutex.h"
#include "server/net/socket.h"

namespace profctl::server {

struct Sibling {
  uint16_t port;
  bool same_job;
};

class Siblings {
 public:
  // Announces the agent that listens at `ip` and `port`, until this is destroyed.
  Siblings(std::string ip, uint16_t port, std::string_view job);

  // Lists the agents in the default range of ports that a client reaches by the same host address.
  std::vector<Sibling> List() const;

 private:
  std::string ip_;
  std::string job_suffix_;
  Socket job_name_;  // Bound first, so that nobody sees the port without the job.
  Socket port_name_;
  // These two spare List most of its work.
  mutable Mutex mutex_;
  mutable int highest_port_ ABSL_GUARDED_BY(mutex_) = 0;
  mutable int64_t next_full_search_ns_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_SIBLINGS_H_
