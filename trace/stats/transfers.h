// Pairs a send with its receive. Each is a collective with a peer, and only its name tells which.

#ifndef PROFCTL_TRACE_STATS_TRANSFERS_H_
#define PROFCTL_TRACE_STATS_TRANSFERS_H_

#include <cstdint>
#include <string_view>

namespace profctl::trace {

// A send and its receive have the same sender and receiver. The default stands for a collective of
// a whole group.
struct Transfer {
  // Describes the transfer that the rank `own` recorded.
  static constexpr Transfer Of(std::string_view name, int64_t own, int64_t peer) {
    return IsSend(name) ? Transfer{own, peer, true} : Transfer{peer, own, false};
  }

  static constexpr bool IsSend(std::string_view name) {
    return name.find("send") != std::string_view::npos;
  }

  int64_t sender = -1;
  int64_t receiver = -1;
  bool sends = false;
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_STATS_TRANSFERS_H_
