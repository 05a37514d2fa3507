// Keeps just those sources running that some consumer wants. Only the drain's thread uses it.

#ifndef PROFCTL_AGENT_CONSUMERS_RUNNING_SOURCES_H_
#define PROFCTL_AGENT_CONSUMERS_RUNNING_SOURCES_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "agent/consumers/consumer.h"
#include "agent/sources/source.h"

namespace profctl::agent {

class RunningSources {
 public:
  // A source with SourceEntry::borrows takes another `memory_bytes` from the threads' buffers.
  explicit RunningSources(size_t memory_bytes) : memory_bytes_(memory_bytes) {}
  RunningSources(const RunningSources&) = delete;
  RunningSources& operator=(const RunningSources&) = delete;
  ~RunningSources() { KeepOnly(0); }

  // Starts the sources that the consumer wants. One that failed is retried only after a time in
  // which no consumer wanted it.
  void Start(const ConsumerOptions& options);

  // Stops the sources outside `categories`.
  void KeepOnly(uint32_t categories);

  // How much the running sources have borrowed from the threads' buffers.
  size_t borrowed_bytes() const;

  // These call the Source methods of the same names, on every source in `categories`.
  bool Starting(uint32_t categories) const;
  bool Settle(uint32_t categories);

  void Collect(const SourcePass& pass, SourceSink& sink);

  std::vector<SourceReport> Report(uint32_t categories) const;

 private:
  struct Running {
    const SourceEntry* entry;
    absl::StatusOr<std::unique_ptr<Source>> source;
  };

  const size_t memory_bytes_;
  std::vector<Running> running_;
  uint32_t categories_ = 0;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_CONSUMERS_RUNNING_SOURCES_H_
