// Serves a watch's verdicts to Prometheus, from threads of its own. docs/guides/monitoring.md lists
// the series. They are a public interface: add to them, and never change one.

#ifndef PROFCTL_CLIENT_WATCH_METRICS_H_
#define PROFCTL_CLIENT_WATCH_METRICS_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/watch/incidents.h"
#include "client/watch/judge.h"

namespace profctl::client::watch {

class Metrics {
 public:
  // `address` is PORT, which is on loopback, or HOST:PORT. InvalidArgument means that it is
  // neither.
  static absl::StatusOr<std::unique_ptr<Metrics>> Serve(std::string_view address);
  virtual ~Metrics() = default;

  virtual std::string url() const = 0;

  virtual void Update(const Judgement& judgement, std::span<const Incident> incidents,
                      int64_t now_ns) = 0;
  virtual void CountSnapshot() = 0;
  virtual void CountFailedAlert() = 0;
};

}  // namespace profctl::client::watch

#endif  // PROFCTL_CLIENT_WATCH_METRICS_H_
