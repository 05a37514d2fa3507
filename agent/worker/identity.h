// Who this worker is in its job. Thread-safe.

#ifndef PROFCTL_AGENT_WORKER_IDENTITY_H_
#define PROFCTL_AGENT_WORKER_IDENTITY_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "trace/model/capture_info.h"

namespace profctl::agent {

struct Identity {
  std::string job;
  std::string role;
  int32_t rank = -1;
  int32_t world_size = -1;
  std::map<std::string, trace::RankList> groups;
  trace::Origin origin;
};

Identity ReadIdentity();

// Updates every field except the groups. A field that is set in `given` is taken from there.
// Otherwise, if the field has no value yet, it is taken from `fallback`.
void UpdateIdentity(const Identity& given, const Identity& fallback = {});

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_WORKER_IDENTITY_H_
