#include "client/status.h"

#include "client/discovery.h"
#include "trace/messages.h"

namespace profctl::client {

absl::StatusOr<std::vector<trace::WorkerInfo>> AskStatus(const Targets& targets) {
  EventLoop loop;
  const absl::StatusOr<std::vector<Contact>> contacts = Discover(loop, targets, /*interrupts=*/0);
  if (!contacts.ok()) return contacts.status();
  std::vector<trace::WorkerInfo> workers;
  for (const Contact& contact : *contacts) {
    trace::WorkerInfo& worker = workers.emplace_back(contact.address.ToString());
    if (contact.failure) {
      worker.status = contact.failure->status;
      worker.message = contact.failure->message;
      continue;
    }
    trace::Describe(contact.reply.worker(), contact.reply.progress(), worker);
    if (contact.reply.busy()) worker.status = trace::WorkerStatus::kBusy;
  }
  return workers;
}

}  // namespace profctl::client
