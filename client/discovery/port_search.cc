#include "client/discovery/port_search.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "base/system_clock.h"
#include "client/transport/stock_service.h"

namespace profctl::client {

using trace::WorkerStatus;

PortSearch::PortSearch(EventLoop& loop, Pacer& pacer, const Targets& targets, rpc::Address address)
    : loop_(loop), pacer_(pacer), targets_(targets), address_(std::move(address)) {
  probes_.try_emplace(address_.port.value_or(rpc::kFirstPort));
}

void PortSearch::Advance(int64_t now_ns, bool may_scan) {
  for (auto& [port, probe] : probes_) {
    if (probe.knock) PollKnock(port, probe, now_ns);
  }
  if (may_scan) Scan(now_ns);
  for (auto& [port, probe] : probes_) {
    if (probe.started) continue;
    if (!pacer_.HasRoom(now_ns)) return;
    Start(port, probe);
  }
  if (!address_.port && !listed_ && done()) KeepTellingFailures();
}

bool PortSearch::fresh(int64_t now_ns) const {
  return !heard_ && (!started_ns_ || now_ns - *started_ns_ < kSlowAttemptNs);
}

bool PortSearch::done() const {
  return (!scanning() || scanned_port_ == scan_limit_) &&
         std::ranges::all_of(probes_, [](const auto& entry) { return entry.second.answered; });
}

AddressSigns PortSearch::signs() const {
  AddressSigns signs{.ip = address_.ip};
  if (!done()) signs.AddAwaited();
  for (const auto& [port, probe] : probes_) {
    const Contact& contact = probe.contact;
    if (contact.stock) {
      signs.sign = AddressSigns::Sign::kWorker;
    } else if (contact.failure) {
      signs.AddFailure(contact.failure->status);
    } else if (probe.answered) {
      signs.AddWorker(contact.reply.worker().instance_id(), contact.reply.worker().host());
    }
  }
  return signs;
}

std::vector<Contact> PortSearch::TakeContacts() {
  for (const auto& [port, probe] : probes_) {
    const v1::StatusResponse& reply = probe.contact.reply;
    for (const v1::Sibling& sibling : reply.siblings()) {
      const auto other = probes_.find(std::min<uint32_t>(sibling.port(), UINT16_MAX));
      if (other == probes_.end() || !other->second.contact.failure) continue;
      JobClue& clue = other->second.contact.clue;
      (sibling.same_job() ? clue.is : clue.is_not) = reply.worker().job();
    }
  }
  std::vector<Contact> contacts;
  contacts.reserve(probes_.size());
  for (auto& [port, probe] : probes_) contacts.push_back(std::move(probe.contact));
  return contacts;
}

// A host that is down costs three attempts and not 64: the scan begins with the second port and the
// last, and goes further only as ports give some reply.
void PortSearch::Scan(int64_t now_ns) {
  if (!scanning() || fresh(now_ns)) return;
  if (scanned_port_ == rpc::kFirstPort) probes_.try_emplace(rpc::kLastPort);
  while (scanned_port_ < scan_limit_) probes_.try_emplace(++scanned_port_);
}

void PortSearch::Start(uint16_t port, Probe& probe) {
  const int64_t now_ns = MonotonicNs();
  if (!started_ns_) started_ns_ = now_ns;
  probe.started = true;
  probe.slot.emplace(pacer_, now_ns);
  Contact& contact = probe.contact;
  contact.address = address_;
  contact.address.port = port;
  contact.from_bare_host = !address_.port;
  if (address_.port || listed_ || address_.ip.empty()) return Call(port, probe);
  probe.knock.emplace(address_.ip, port, targets_.timeout_ns);
}

void PortSearch::PollKnock(uint16_t port, Probe& probe, int64_t now_ns) {
  const std::optional<absl::Status> open = probe.knock->Poll(now_ns);
  if (!open) return;
  probe.knock.reset();
  if (open->ok()) return Call(port, probe);
  heard_ = probe.answered = true;
  probe.slot.reset();
  TakeFailure(port, *open);
}

void PortSearch::Call(uint16_t port, Probe& probe) {
  Contact& contact = probe.contact;
  contact.connection = std::make_unique<Connection>(loop_, contact.address, targets_.connect);
  contact.connection->Status(
      targets_.timeout_ns, [this, port, &probe](absl::StatusOr<v1::StatusResponse> reply) {
        heard_ = probe.answered = true;
        probe.slot.reset();
        if (reply.ok() && reply->has_worker()) return TakeAnswer(port, *std::move(reply));
        const bool may_be_stock = address_.port && absl::IsUnimplemented(reply.status());
        TakeFailure(port, reply.ok() ? absl::UnimplementedError("") : reply.status());
        if (may_be_stock) AskIfStock(probe);
      });
}

void PortSearch::TakeAnswer(uint16_t port, v1::StatusResponse reply) {
  Contact& contact = probes_[port].contact;
  contact.reply = std::move(reply);
  contact.clue = {.is = contact.reply.worker().job(), .slurm_job = contact.reply.slurm_job()};
  if (address_.port || std::exchange(listed_, true)) return;
  absl::flat_hash_set<uint16_t> ports = {port};
  for (const v1::Sibling& sibling : contact.reply.siblings()) {
    if (sibling.port() >= rpc::kFirstPort && sibling.port() <= rpc::kLastPort) {
      ports.insert(sibling.port());
    }
  }
  std::erase_if(probes_, [&ports](const auto& entry) { return !ports.contains(entry.first); });
  for (const uint16_t sibling : ports) probes_.try_emplace(sibling);
}

void PortSearch::TakeFailure(uint16_t port, const absl::Status& error) {
  Contact& contact = probes_[port].contact;
  contact.connection.reset();
  contact.failure = ExplainFailure(error, contact.address, targets_);
  if (port == rpc::kFirstPort) host_down_ = contact.failure->whole_host;
  if (contact.failure->whole_host || contact.failure->status == WorkerStatus::kTimeout) return;
  // A firewall that lets the last port through hides none. One that does not may pass the first
  // few.
  scan_limit_ = std::min<int>(port == rpc::kLastPort ? port : scan_limit_ + 2, rpc::kLastPort);
}

void PortSearch::AskIfStock(Probe& probe) {
  probe.answered = false;
  probe.contact.connection =
      ConnectToStockServer(loop_, probe.contact.address, targets_, kMaxGreetingBytes);
  Greet(*probe.contact.connection, targets_.timeout_ns, [this, &probe](const absl::Status& status) {
    Contact& contact = probe.contact;
    probe.answered = true;
    contact.stock = status.ok();
    contact.connection.reset();
    if (absl::IsDeadlineExceeded(status)) {
      contact.failure = ExplainFailure(status, contact.address, targets_);
    } else if (contact.stock) {
      contact.failure = {WorkerStatus::kIncompatible,
                         "this is TensorFlow's or JAX's own profiler server, which only `profctl "
                         "capture` can use; call profctl.serve() in the job for the rest"};
    }
  });
}

// Nobody answered. A port that wants a token is a worker. Otherwise one failure speaks for all.
void PortSearch::KeepTellingFailures() {
  const auto status = [](const auto& entry) { return entry.second.contact.failure->status; };
  const auto keep = [&](const auto& wanted) {
    if (std::ranges::none_of(probes_, wanted)) return false;
    std::erase_if(probes_, std::not_fn(wanted));
    return true;
  };
  if (keep([&](const auto& entry) { return status(entry) == WorkerStatus::kUnauthenticated; })) {
    return;
  }
  keep([&](const auto& entry) { return status(entry) != WorkerStatus::kUnreachable; });
  probes_.erase(std::next(probes_.begin()), probes_.end());
}

}  // namespace profctl::client
