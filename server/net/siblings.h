// Lets the agents on one host find each other, so that a client need reach only one of them.
//
// Each agent binds names in the abstract namespace of Unix sockets. Those belong to the network
// namespace, as ports do, need no folder, and vanish with their process however it ends. A worker
// that is stopped or hung is still listed. Only the serving thread calls its functions.

#ifndef PROFCTL_SERVER_NET_SIBLINGS_H_
#define PROFCTL_SERVER_NET_SIBLINGS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "server/net/descriptor.h"

namespace profctl::server {

struct Sibling {
  uint16_t port;
  // Its job has this one's name. Where there is no name, it also has this one's user.
  bool same_job;
};

class Siblings {
 public:
  Siblings(std::string ip, std::string_view job);

  // Announces the agent that listens on `port`, until Withdraw. It does not allocate.
  void Announce(uint16_t port);
  void Withdraw();

  // Lists the agents in the default range of ports that a client reaches by the same host address.
  std::vector<Sibling> List();

 private:
  const std::string ip_;
  const std::string job_suffix_;
  Descriptor job_name_;
  Descriptor port_name_;
  // These two spare List most of its work.
  int highest_port_ = 0;
  int64_t next_full_search_ns_ = 0;
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_SIBLINGS_H_
