#include "client/discovery.h"

#include <algorithm>
#include <map>
#include <string>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "client/stock_service.h"
#include "trace/system_clock.h"
#include "trace/text.h"

namespace profctl::client {
namespace {

constexpr int64_t kTickNs = 2'000'000;
// If the first port of a bare host is this slow, the others are tried too.
constexpr int64_t kScanAfterNs = 500'000'000;

// Finds the workers that one address means.
class Search {
 public:
  Search(EventLoop& loop, const Targets& targets, const rpc::Address& address)
      : loop_(loop), targets_(targets), address_(address), bare_(!address.port) {
    Ask(address.port.value_or(rpc::kFirstPort));
  }

  bool done() const {
    return std::ranges::all_of(probes_, [](const auto& probe) { return probe.second.answered; });
  }

  // Tries every port of a bare host, unless a worker has already said which are in use.
  void Scan() {
    if (!bare_ || listed_) return;
    for (uint16_t port = rpc::kFirstPort; port <= rpc::kLastPort; ++port) Ask(port);
  }

  void MoveResultsTo(std::vector<Contact>& contacts) {
    if (bare_ && !listed_) KeepTellingFailures();
    for (auto& [port, probe] : probes_) {
      if (probe.contact.failure && IsOfAnotherJob(port)) probe.unwanted = true;
    }
    for (auto& [port, probe] : probes_) {
      if (!probe.unwanted) contacts.push_back(std::move(probe.contact));
    }
  }

 private:
  struct Probe {
    Contact contact;
    bool answered = false;
    bool unwanted = false;
  };

  void Ask(uint16_t port) {
    const auto [entry, added] = probes_.try_emplace(port);
    if (!added) return;
    Contact& contact = entry->second.contact;
    contact.address = {address_.host, port};
    contact.from_bare_host = bare_;
    contact.connection = std::make_unique<Connection>(loop_, contact.address, targets_.connect);
    contact.connection->Status(targets_.timeout_ns,
                               [this, port](auto reply) { Take(port, std::move(reply)); });
  }

  void Take(uint16_t port, absl::StatusOr<v1::StatusResponse> reply) {
    Probe& probe = probes_[port];
    probe.answered = true;
    const bool may_be_stock = !bare_ && absl::IsUnimplemented(reply.status());
    if (reply.ok() && !reply->has_worker()) reply = absl::UnimplementedError("");
    if (!reply.ok()) {
      probe.contact.connection.reset();
      probe.contact.failure = ExplainFailure(reply.status(), probe.contact.address, targets_);
      if (may_be_stock) return AskIfStock(probe);
      if (port == rpc::kFirstPort && !probe.contact.failure->whole_host) Scan();
      return;
    }
    probe.contact.reply = *std::move(reply);
    if (!bare_ || std::exchange(listed_, true)) return;
    absl::flat_hash_set<uint16_t> ports = {port};
    for (const v1::Sibling& sibling : probe.contact.reply.siblings()) {
      if (sibling.port() >= rpc::kFirstPort && sibling.port() <= rpc::kLastPort) {
        ports.insert(sibling.port());
      }
    }
    std::erase_if(probes_, [&ports](const auto& entry) { return !ports.contains(entry.first); });
    for (const uint16_t sibling : ports) Ask(sibling);
  }

  void AskIfStock(Probe& probe) {
    probe.answered = false;
    probe.contact.connection = ConnectToStockServer(loop_, probe.contact.address, targets_);
    Greet(*probe.contact.connection, targets_.timeout_ns,
          [this, &probe](const absl::Status& status) {
            Contact& contact = probe.contact;
            probe.answered = true;
            contact.stock = status.ok();
            if (!contact.stock) contact.connection.reset();
            if (absl::IsDeadlineExceeded(status)) {
              contact.failure = ExplainFailure(status, contact.address, targets_);
            } else if (contact.stock) {
              contact.failure = {
                  trace::WorkerStatus::kIncompatible,
                  "this is TensorFlow's or JAX's own profiler server, which only `profctl "
                  "capture` can use; call profctl.serve() in the job for the rest"};
            }
          });
  }

  // Nobody answered. A port that wants a token is a worker. Otherwise one failure speaks for all.
  void KeepTellingFailures() {
    const auto status = [](const Probe& probe) {
      return probe.contact.failure ? probe.contact.failure->status : trace::WorkerStatus::kOk;
    };
    const auto keep = [&](const auto& wanted) {
      if (std::ranges::none_of(probes_, wanted)) return false;
      std::erase_if(probes_, std::not_fn(wanted));
      return true;
    };
    if (keep([&](const auto& entry) {
          return status(entry.second) == trace::WorkerStatus::kUnauthenticated;
        })) {
      return;
    }
    keep([&](const auto& entry) {
      return status(entry.second) != trace::WorkerStatus::kUnreachable;
    });
    probes_.erase(std::next(probes_.begin()), probes_.end());
  }

  // A worker that does not answer cannot name its job, but its siblings can tell.
  bool IsOfAnotherJob(uint16_t port) const {
    if (!targets_.job) return false;
    for (const auto& [other, probe] : probes_) {
      const v1::StatusResponse& reply = probe.contact.reply;
      const bool wanted = reply.worker().job() == *targets_.job;
      for (const v1::Sibling& sibling : reply.siblings()) {
        if (sibling.port() == port && sibling.same_job() != wanted) return true;
      }
    }
    return false;
  }

  EventLoop& loop_;
  const Targets& targets_;
  const rpc::Address address_;
  const bool bare_;
  bool listed_ = false;
  std::map<uint16_t, Probe> probes_;
};

std::string ListJobs(const Jobs& jobs) {
  std::string list;
  for (const auto& [job, count] : jobs) {
    absl::StrAppend(&list, list.empty() ? "" : ", ", "'", job, "' (", count,
                    count == 1 ? " worker)" : " workers)");
  }
  return list;
}

void DropRepeats(std::vector<Contact>& contacts) {
  absl::flat_hash_set<uint64_t> instances;
  absl::flat_hash_set<std::string> failed;
  std::erase_if(contacts, [&](const Contact& contact) {
    return contact.failure ? !failed.insert(contact.address.ToString()).second
                           : !instances.insert(contact.reply.worker().instance_id()).second;
  });
}

absl::Status KeepJob(const std::string& job, std::vector<Contact>& contacts) {
  Jobs jobs;
  std::erase_if(contacts, [&](const Contact& contact) {
    if (contact.failure) return false;
    ++jobs[contact.reply.worker().job()];
    return contact.reply.worker().job() != job;
  });
  if (jobs.empty() || jobs.contains(job)) return absl::OkStatus();
  const std::string others = absl::StrCat("belongs to the job '", job, "'; found ", ListJobs(jobs));
  const auto failed = std::ranges::find(contacts, false, &Contact::stock);
  if (failed == contacts.end()) return absl::InvalidArgumentError("no worker " + others);
  // The job may be the one that is down.
  absl::StrAppend(&failed->failure->message, ". No worker that answered ",
                  trace::ToValidUtf8(others));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Contact>> Discover(EventLoop& loop, const Targets& targets,
                                              const std::atomic<int>& interrupts) {
  std::vector<std::unique_ptr<Search>> searches;
  searches.reserve(targets.addresses.size());
  for (const rpc::Address& address : targets.addresses) {
    searches.push_back(std::make_unique<Search>(loop, targets, address));
  }
  const int64_t scan_ns = trace::MonotonicNs() + kScanAfterNs;
  for (bool scanned = false; !std::ranges::all_of(searches, &Search::done);) {
    if (interrupts != 0) return absl::CancelledError("interrupted before anything was recorded");
    loop.RunUntil(trace::MonotonicNs() + kTickNs);
    if (trace::MonotonicNs() < scan_ns || std::exchange(scanned, true)) continue;
    for (const std::unique_ptr<Search>& search : searches) {
      if (!search->done()) search->Scan();
    }
  }

  std::vector<Contact> contacts;
  for (const std::unique_ptr<Search>& search : searches) search->MoveResultsTo(contacts);
  DropRepeats(contacts);
  if (targets.job) {
    if (absl::Status kept = KeepJob(*targets.job, contacts); !kept.ok()) return kept;
  }
  std::ranges::stable_sort(contacts, {}, [](const Contact& contact) {
    const v1::Worker& worker = contact.reply.worker();
    return std::tuple(contact.failure.has_value(), std::string_view(worker.job()),
                      !worker.has_rank(), worker.rank());
  });
  return contacts;
}

absl::Status CheckOneJob(const std::vector<Contact>& contacts) {
  Jobs jobs;
  for (const Contact& contact : contacts) {
    if (contact.from_bare_host && !contact.failure) ++jobs[contact.reply.worker().job()];
  }
  return CheckOneJob(jobs);
}

absl::Status CheckOneJob(const Jobs& jobs) {
  if (jobs.size() <= 1) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("these hosts run several jobs: ", ListJobs(jobs), "; choose one with --job"));
}

}  // namespace profctl::client
