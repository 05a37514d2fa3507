// What the searches of one discovery share. A discovery either asks each port once, or polls: it
// keeps asking over connections that stay open, and follows workers as they come and go.
// Not thread-safe.

#ifndef PROFCTL_CLIENT_DISCOVERY_SEARCH_CONTEXT_H_
#define PROFCTL_CLIENT_DISCOVERY_SEARCH_CONTEXT_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "client/discovery/contact.h"
#include "client/discovery/pacer.h"
#include "client/discovery/resolver.h"
#include "client/transport/targets.h"

namespace profctl::client {

struct Polling {
  // The time between two requests to one port.
  int64_t interval_ns = 0;
  // How many step times to ask each worker for.
  uint32_t recent_steps = 0;
  // If set, it may shorten the interval that follows an answer.
  std::function<int64_t(const v1::StatusResponse&)> max_interval_ns;
};

struct SearchContext {
  EventLoop& loop;
  const Targets& targets;
  const std::optional<Polling> polling;
  Pacer pacer;
  Resolver resolver{targets.timeout_ns};
  // The latest lookup of each name, which all entries with that name use.
  absl::flat_hash_map<std::string, std::shared_ptr<Resolver::Lookup>> lookups;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_SEARCH_CONTEXT_H_
