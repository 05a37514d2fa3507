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

// A polled worker is shown as silent after this long, though its call may still succeed.
inline constexpr int64_t kSilentNs = 1'000'000'000;

// What each port is asked.
struct Question {
  // Called as a request is sent. If null, that is empty.
  std::function<v1::StatusRequest()> make_request;
  // No other call follows, so the connection is closed at once. Each takes much memory.
  bool is_last = false;
};

struct Polling {
  // The time between two requests to one port.
  int64_t interval_ns = 0;
  // If set, it may shorten the interval that follows an answer.
  std::function<int64_t(const v1::StatusResponse&)> max_interval_ns;
};

struct SearchContext {
  EventLoop& loop;
  const Targets& targets;
  const Question question;
  const std::optional<Polling> polling;
  Pacer pacer;
  Resolver resolver{targets.timeout_ns};
  // The latest lookup of each name, which all entries with that name use.
  absl::flat_hash_map<std::string, std::shared_ptr<Resolver::Lookup>> lookups;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_SEARCH_CONTEXT_H_
