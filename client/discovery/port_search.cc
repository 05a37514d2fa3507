#include "client/discovery/port_search.h"

#include <unistd.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>

#include "base/system_clock.h"
#include "client/discovery/tokenless.h"
#include "client/transport/stock_service.h"

namespace profctl::client {
namespace {

using trace::WorkerStatus;

// The time between two scans of a host. It grows with the number of hosts, since each scan makes
// many connections.
constexpr int64_t kRescanNs = 2'000'000'000;
constexpr int64_t kRescanPerHostNs = 100'000'000;

// Workers take the lowest free ports, and any one lists all the others. So nearly every search ends
// by the 64th port, and a firewall may pass no more than those.
constexpr int kLastCommonPort = rpc::kFirstPort + 63;
// A search that polls tries the later ports in only one of this many scans, which keeps hosts
// without workers cheap.
constexpr uint64_t kScansPerWholeScan = 8;

bool IsOtherUsers(const Contact& contact) { return contact.owner && *contact.owner != geteuid(); }

}  // namespace

PortSearch::PortSearch(SearchContext& context, rpc::Address address)
    : context_(context), address_(std::move(address)) {
  Add(address_.port.value_or(rpc::kFirstPort)).has_worker = !bare();
}

PortSearch::Port& PortSearch::Add(uint16_t number) {
  const auto [entry, added] = ports_.try_emplace(number);
  if (added) {
    Contact& contact = entry->second.contact;
    contact.address = address_;
    contact.address.port = number;
    contact.from_bare_host = bare();
  }
  return entry->second;
}

bool PortSearch::Advance(int64_t now_ns, Scope scope) {
  for (auto& [number, port] : ports_) {
    if (port.probe) PollProbe(port, now_ns);
  }
  if (scope == Scope::kNoPorts) return true;
  bool had_room = !context_.polling || PrepareRescan(now_ns);
  if (scope == Scope::kAllPorts && had_room) Scan(now_ns);
  for (auto& [number, port] : ports_) {
    if (port.asking || now_ns < port.next_ns) continue;
    if (port.connected || context_.pacer.HasRoom(now_ns)) {
      Start(port);
    } else {
      had_room = false;
    }
  }
  if (!context_.polling && bare() && !listed_ && done()) KeepMostUsefulFailures();
  return had_room;
}

// Drops the guesses that are of no more use, and starts the scan again if no worker is answering.
// Returns false if a scan is due and the pacer has no room for it.
bool PortSearch::PrepareRescan(int64_t now_ns) {
  if (!bare()) return true;
  listed_ = live();
  std::erase_if(ports_, [this](const auto& entry) {
    const auto& [number, port] = entry;
    const bool failed = !port.asking && port.contact.failure;
    return !port.has_worker && (listed_ || (failed && number != rpc::kFirstPort));
  });
  if (!listed_) Add(rpc::kFirstPort);
  if (!scanning() || fresh(now_ns) || now_ns < next_scan_ns_) return true;
  if (!context_.pacer.HasRoom(now_ns)) return false;
  scan_limit_ = full_scans_++ % kScansPerWholeScan == 0 ? rpc::kLastPort : kLastCommonPort;
  next_scan_ns_ =
      now_ns + std::max(kRescanNs, kRescanPerHostNs * std::ssize(context_.targets.addresses));
  scanned_port_ = rpc::kFirstPort;
  return true;
}

// For a search that asks once, a host that is down costs only three attempts: the scan begins
// with the second port and the 64th, and goes further only as ports give some reply.
void PortSearch::Scan(int64_t now_ns) {
  if (!scanning() || fresh(now_ns)) return;
  if (scanned_port_ == rpc::kFirstPort) Add(kLastCommonPort);
  while (scanned_port_ < scan_limit_) Add(++scanned_port_);
}

void PortSearch::Start(Port& port) {
  const int64_t now_ns = MonotonicNs();
  Contact& contact = port.contact;
  if (!started_ns_) started_ns_ = now_ns;
  if (!contact.due_since_ns) contact.due_since_ns = now_ns;
  if (!port.connected) port.slot.emplace(context_.pacer, now_ns);
  port.asking = true;
  port.paused = false;
  port.next_ns = context_.polling ? now_ns + context_.polling->interval_ns : INT64_MAX;
  if (port.has_worker || contact.connection != nullptr || address_.ip.empty()) return Call(port);
  port.probe.emplace(address_.ip, *contact.address.port, context_.targets.timeout_ns);
}

void PortSearch::PollProbe(Port& port, int64_t now_ns) {
  const std::optional<absl::Status> open = port.probe->Poll(now_ns);
  if (!open) return;
  port.probe.reset();
  if (open->ok()) return Call(port);
  EndAttempt(port);
  TakeFailure(port, *open);
}

void PortSearch::Connect(Port& port, bool tokenless) {
  const ConnectOptions& options = context_.targets.connect;
  Contact& contact = port.contact;
  port.tokenless = tokenless;
  contact.connection = std::make_unique<Connection>(
      context_.loop, contact.address, tokenless ? ForServerWithoutToken(options) : options);
  contact.owner = contact.connection->owner();
}

void PortSearch::Call(Port& port) {
  if (port.contact.connection == nullptr) Connect(port, /*tokenless=*/false);
  const auto& make_request = context_.question.make_request;
  port.contact.connection->Status(
      make_request ? make_request() : v1::StatusRequest(), context_.targets.timeout_ns,
      [this, &port, asked_ns = MonotonicNs()](absl::StatusOr<v1::StatusResponse> reply) {
        TakeReply(port, asked_ns, std::move(reply));
      });
}

void PortSearch::TakeReply(Port& port, int64_t asked_ns, absl::StatusOr<v1::StatusResponse> reply) {
  absl::Status status = reply.status();
  if (context_.targets.connect.tls_from_token && !port.tokenless && !port.connected &&
      MayLackTls(status)) {
    Connect(port, /*tokenless=*/true);
    return Call(port);
  }
  EndAttempt(port);
  if (reply.ok() && !reply->has_worker()) status = absl::UnimplementedError("");
  if (port.tokenless) status = CheckTokenlessAgent(port.contact, status);
  if (status.ok()) return TakeAnswer(port, asked_ns, *std::move(reply));
  TakeFailure(port, status);
  if (!context_.polling && !bare() && absl::IsUnimplemented(reply.status())) AskIfStock(port);
}

void PortSearch::EndAttempt(Port& port) {
  attempt_ended_ = true;
  port.asking = false;
  port.slot.reset();
}

void PortSearch::TakeAnswer(Port& port, int64_t asked_ns, v1::StatusResponse reply) {
  Contact& contact = port.contact;
  contact.failure.reset();
  contact.reply = std::move(reply);
  contact.asked_ns = asked_ns;
  contact.heard_ns = MonotonicNs();
  contact.due_since_ns.reset();
  contact.job = {.is = contact.reply.worker().job(), .slurm_job = contact.reply.slurm_job()};
  port.has_worker = port.connected = true;
  if (context_.question.is_last) contact.connection.reset();
  if (context_.polling && context_.polling->max_interval_ns) {
    port.next_ns =
        std::min(port.next_ns, asked_ns + context_.polling->max_interval_ns(contact.reply));
  }
  if (bare()) TakeSiblings(contact.reply);
}

// A search that asks once takes its ports from the first answer alone.
void PortSearch::TakeSiblings(const v1::StatusResponse& reply) {
  const bool adds_ports = context_.polling || !listed_;
  listed_ = true;
  for (const v1::Sibling& sibling : reply.siblings()) {
    if (sibling.port() < rpc::kFirstPort || sibling.port() > rpc::kLastPort) continue;
    if (!adds_ports && !ports_.contains(sibling.port())) continue;
    Port& other = Add(sibling.port());
    other.has_worker = true;
    if (other.contact.ever_answered()) continue;
    JobEvidence& job = other.contact.job;
    (sibling.same_job() ? job.is : job.is_not) = reply.worker().job();
  }
  for (auto& [number, port] : ports_) {
    // Another user's listener is kept to be named, but is not waited for.
    if (port.has_worker || context_.polling || !IsOtherUsers(port.contact)) continue;
    EndAttempt(port);
    port.has_worker = true;
    port.next_ns = INT64_MAX;
    port.contact.connection.reset();
    port.contact.failure = Failure{WorkerStatus::kUnauthenticated};
    port.contact.stranger = true;
  }
  std::erase_if(ports_, [](const auto& entry) { return !entry.second.has_worker; });
}

void PortSearch::TakeFailure(Port& port, const absl::Status& error) {
  Contact& contact = port.contact;
  // A broken connection would back off for up to two minutes, so a new one is tried at once. The
  // new one's failure also tells the cause better.
  const bool timed_out = absl::IsDeadlineExceeded(error);
  if (!timed_out || !context_.polling) contact.connection.reset();
  if (timed_out ? port.paused : std::exchange(port.connected, false)) {
    port.next_ns = 0;
    return;
  }
  Failure failure = ExplainFailure(error, contact.address, context_.targets);
  failure.out_of_descriptors |= contact.failure && contact.failure->out_of_descriptors;
  if (context_.polling && bare() && !contact.ever_answered() && !timed_out) {
    port.has_worker = failure.status == WorkerStatus::kUnauthenticated;
  }
  const uint16_t number = *contact.address.port;
  if (number == rpc::kFirstPort) host_down_ = failure.whole_host;
  const bool replied = !failure.whole_host && failure.status != WorkerStatus::kTimeout;
  if (replied && !context_.polling && scanning()) ExtendScan(number);
  contact.failure = std::move(failure);
}

// A firewall that lets the 64th or the last port through is taken to hide none before it. One that
// does not may pass the first few.
void PortSearch::ExtendScan(int replied_port) {
  if (replied_port == kLastCommonPort) Add(rpc::kLastPort);
  const int reach = replied_port < kLastCommonPort ? std::min(scan_limit_ + 2, kLastCommonPort)
                                                   : replied_port + 2;
  scan_limit_ = std::clamp<int>(reach, scan_limit_, rpc::kLastPort);
}

void PortSearch::AskIfStock(Port& port) {
  const Targets& targets = context_.targets;
  Contact& contact = port.contact;
  port.asking = true;
  contact.connection =
      ConnectToStockServer(context_.loop, contact.address, targets, kMaxHealthReplyBytes);
  CheckHealth(*contact.connection, targets.timeout_ns, [this, &port](const absl::Status& status) {
    Contact& asked = port.contact;
    port.asking = false;
    const absl::Status allowed =
        status.ok() && port.tokenless ? CheckTokenlessStockServer(asked) : absl::OkStatus();
    asked.stock = status.ok() && allowed.ok();
    asked.connection.reset();
    if (!allowed.ok()) {
      asked.failure = ExplainFailure(allowed, asked.address, context_.targets);
    } else if (absl::IsDeadlineExceeded(status)) {
      asked.failure = ExplainFailure(status, asked.address, context_.targets);
    } else if (asked.stock) {
      asked.failure = {WorkerStatus::kIncompatible,
                       "this is TensorFlow's or JAX's own profiler server, which only `profctl "
                       "capture` can use; call profctl.serve() in the job for the rest"};
    }
  });
}

// No port answered. Those that want a token are workers, and are all kept. Otherwise one failure
// stands for the host.
void PortSearch::KeepMostUsefulFailures() {
  const auto status = [](const auto& entry) { return entry.second.contact.failure->status; };
  const auto keep = [&](const auto& wanted) {
    if (std::ranges::none_of(ports_, wanted)) return false;
    std::erase_if(ports_, std::not_fn(wanted));
    return true;
  };
  if (keep([&](const auto& entry) { return status(entry) == WorkerStatus::kUnauthenticated; })) {
    return;
  }
  keep([&](const auto& entry) { return status(entry) != WorkerStatus::kUnreachable; });
  ports_.erase(std::next(ports_.begin()), ports_.end());
}

// The first ports to fail may be strangers', which shows only once one of the job's workers has
// answered. So a host gets as long to produce one as a worker gets to answer.
bool PortSearch::AwaitsFirstWorker(int64_t now_ns) const {
  if (!scanning() || !started_ns_ || now_ns - *started_ns_ >= kSilentNs) return false;
  bool pending = full_scans_ == 0;
  for (const auto& [number, port] : ports_) {
    if (port.contact.ever_answered()) return false;
    pending = pending || (number <= kLastCommonPort && !port.contact.failure);
  }
  return pending;
}

// A port that fails is no loss if a wanted job has answered here, and the port is not part of it.
bool PortSearch::IsStranger(const Contact& contact) const {
  if (!bare() || !contact.failure || contact.ever_answered()) return false;
  const JobFilter filter(context_.targets);
  bool answered = false;
  bool jobs_user = false;  // Its listener has the user of a worker that answered.
  for (const auto& [number, port] : ports_) {
    if (!port.contact.ever_answered() || !filter.Wants(port.contact.job)) continue;
    answered = true;
    jobs_user = jobs_user || port.contact.owner == contact.owner;
  }
  if (!answered) return false;
  const std::optional<std::string>& job = contact.job.is;
  switch (contact.failure->status) {
    case WorkerStatus::kUnauthenticated:
      // Only a name and a user in common outweigh other credentials.
      return !job || job->empty() || !jobs_user;
    case WorkerStatus::kTimeout:
      // On this host, a stopped worker is named if it would have admitted the command.
      return !job && !(contact.owner && (jobs_user || geteuid() == 0));
    default:
      return !job;
  }
}

bool PortSearch::fresh(int64_t now_ns) const {
  return !attempt_ended_ && (!started_ns_ || now_ns - *started_ns_ < kSlowAttemptNs);
}

AddressState PortSearch::state() const {
  AddressState state{.ip = address_.ip};
  if (!context_.polling && !done()) state.AddPending();
  for (const auto& [number, port] : ports_) {
    const Contact& contact = port.contact;
    if (contact.stock) {
      state.result = AddressState::Result::kWorker;
    } else if (contact.ever_answered()) {
      state.AddWorker(contact.reply.worker().instance_id(), contact.reply.worker().host());
    } else if (contact.failure) {
      // A stranger's refusal is no sign that the job is at this one of the name's addresses.
      state.AddFailure(IsOtherUsers(contact) ? WorkerStatus::kIncompatible
                                             : contact.failure->status);
    } else if (port.has_worker || number == rpc::kFirstPort || full_scans_ <= 1) {
      state.AddPending();  // A repeated scan does not hide the failures of the first.
    }
  }
  return state;
}

bool PortSearch::done() const {
  return (!scanning() || scanned_port_ == scan_limit_) &&
         std::ranges::all_of(ports_, [](const auto& entry) {
           return !entry.second.asking && entry.second.next_ns == INT64_MAX;
         });
}

std::vector<Contact> PortSearch::TakeContacts() {
  std::vector<Contact> contacts;
  contacts.reserve(ports_.size());
  for (auto& [number, port] : ports_) port.contact.stranger |= IsStranger(port.contact);
  for (auto& [number, port] : ports_) contacts.push_back(std::move(port.contact));
  return contacts;
}

bool PortSearch::searching() const {
  return std::ranges::any_of(ports_, [](const auto& entry) {
    const Contact& contact = entry.second.contact;
    return !contact.ever_answered() && (!contact.failure || contact.failure->message.empty());
  });
}

bool PortSearch::live() const {
  return std::ranges::any_of(ports_, [](const auto& entry) { return entry.second.contact.live(); });
}

void PortSearch::ShowAs(const std::string& host) {
  if (host == address_.host) return;
  address_.host = host;
  for (auto& [number, port] : ports_) port.contact.address.host = host;
  if (awaited_) awaited_->address.host = host;
}

void PortSearch::MarkSilent(int64_t now_ns) {
  for (auto& [number, port] : ports_) {
    Contact& contact = port.contact;
    if (!contact.failure && now_ns - contact.due_since_ns.value_or(now_ns) >= kSilentNs) {
      contact.failure = Failure{WorkerStatus::kTimeout};
    }
  }
  awaited_.reset();
  if (!AwaitsFirstWorker(now_ns)) return;
  awaited_ = Contact{.address = address_, .from_bare_host = true};
  awaited_->address.port = rpc::kFirstPort;
}

void PortSearch::ResetSilence(int64_t now_ns) {
  for (auto& [number, port] : ports_) {
    if (!port.contact.due_since_ns || port.contact.failure) continue;
    port.paused = true;
    port.contact.due_since_ns = now_ns;
  }
}

void PortSearch::List(const JobFilter* filter, std::vector<const Contact*>& contacts) const {
  if (awaited_) return contacts.push_back(&*awaited_);
  const bool empty =
      std::ranges::none_of(ports_, [](const auto& entry) { return entry.second.has_worker; });
  for (const auto& [number, port] : ports_) {
    const bool wanted =
        !IsStranger(port.contact) && (filter == nullptr || filter->Wants(port.contact.job));
    if (port.has_worker ? wanted : empty && number == rpc::kFirstPort) {
      contacts.push_back(&port.contact);
    }
  }
}

void PortSearch::Forget(absl::FunctionRef<bool(const Contact&)> is_replaced) {
  if (!bare()) return;
  std::erase_if(ports_, [&](const auto& entry) {
    const Contact& contact = entry.second.contact;
    return contact.ever_answered() && contact.unreachable() && is_replaced(contact);
  });
}

}  // namespace profctl::client
