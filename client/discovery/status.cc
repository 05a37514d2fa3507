#include "client/discovery/status.h"

#include "base/status_macros.h"
#include "base/system_clock.h"
#include "client/discovery/discovery.h"
#include "client/transport/stock_service.h"
#include "trace/file/messages.h"

namespace profctl::client {
namespace {

trace::WorkerInfo Describe(const Contact& contact) {
  trace::WorkerInfo worker{.address = contact.address.ToString()};
  trace::Describe(contact.reply.worker(), contact.reply.progress(), worker);
  worker.reload_error = contact.reply.reload_error();
  if (contact.failure) {
    worker.status = contact.failure->status;
    worker.message = contact.failure->message;
  }
  return worker;
}

}  // namespace

absl::StatusOr<std::vector<trace::WorkerInfo>> AskStatus(const Targets& targets) {
  EventLoop loop;
  ASSIGN_OR_RETURN(const std::vector<Contact> contacts,
                   Discover(loop, targets, /*interrupts=*/0, JobCount::kAny));
  std::vector<trace::WorkerInfo> workers;
  for (const Contact& contact : contacts) {
    workers.push_back(
        contact.stock ? trace::WorkerInfo{.address = contact.address.ToString(), .role = kStockRole}
                      : Describe(contact));
    if (contact.reply.busy()) workers.back().status = trace::WorkerStatus::kBusy;
  }
  return workers;
}

absl::StatusOr<std::vector<trace::WorkerInfo>> StopCaptures(const Targets& targets) {
  constexpr int64_t kTickNs = 2'000'000;
  EventLoop loop;
  ASSIGN_OR_RETURN(std::vector<Contact> contacts,
                   Discover(loop, targets, /*interrupts=*/0, JobCount::kOne));
  size_t pending = 0;
  for (Contact& contact : contacts) {
    if (contact.failure) continue;
    ++pending;
    contact.connection->Stop(0, targets.timeout_ns, [&](const absl::StatusOr<bool>& stopped) {
      --pending;
      if (stopped.value_or(false)) return;
      contact.failure = ExplainFailure(stopped.ok() ? absl::NotFoundError("") : stopped.status(),
                                       contact.address, targets);
    });
  }
  while (pending > 0) loop.RunUntil(MonotonicNs() + kTickNs);
  std::vector<trace::WorkerInfo> workers;
  workers.reserve(contacts.size());
  for (const Contact& contact : contacts) workers.push_back(Describe(contact));
  return workers;
}

}  // namespace profctl::client
