#include "client/steps/second_look.h"

#include <vector>

#include "base/system_clock.h"
#include "client/discovery/discovery.h"

namespace profctl::client {

ThreadRecords FetchThreads(const analysis::Verdict& verdict, std::span<const Contact> answers,
                           const Targets& targets) {
  constexpr size_t kMostWorkers = 256;
  constexpr int64_t kPollNs = 2'000'000;
  constexpr int64_t kNoPastNs = 1000;
  Targets culprits{.connect = targets.connect, .timeout_ns = targets.timeout_ns};
  for (const analysis::Finding& finding : verdict.findings) {
    for (const size_t worker : finding.workers) {
      if (!finding.hang || answers[worker].failure || culprits.addresses.size() == kMostWorkers)
        continue;
      culprits.addresses.push_back(answers[worker].address);
    }
  }
  ThreadRecords records;
  size_t pending = 0;
  EventLoop loop;
  const absl::StatusOr<std::vector<Contact>> contacts =
      Discover(loop, culprits, /*interrupts=*/0, JobCount::kAny);
  if (!contacts.ok()) return {};
  for (const Contact& contact : *contacts) {
    if (contact.failure) continue;
    ++pending;
    const auto take = [&record = records[contact.reply.worker().instance_id()]](
                          const v1::ProfileResponse& response) {
      // One thread is enough, and bounds the memory.
      for (const v1::Thread& thread : response.threads().threads()) {
        if (thread.leads() && record.threads().empty()) *record.add_threads() = thread;
      }
    };
    contact.connection->Snapshot(kNoPastNs, take,
                                 [&pending](const absl::Status& /*status*/) { --pending; });
  }
  for (const int64_t end_ns = MonotonicNs() + targets.timeout_ns;
       pending > 0 && MonotonicNs() < end_ns;) {
    loop.RunUntil(MonotonicNs() + kPollNs);
  }
  return records;
}

}  // namespace profctl::client
