#include "client/discovery/discovery.h"

#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <list>
#include <string>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/system_clock.h"
#include "base/text.h"
#include "client/discovery/job_filter.h"
#include "client/discovery/name_search.h"
#include "client/discovery/rank_choice.h"
#include "client/transport/descriptors.h"
#include "client/transport/listener_check.h"

namespace profctl::client {
namespace {

constexpr int64_t kTickNs = 2'000'000;
// Enough to keep the resolver's threads busy.
constexpr size_t kMaxResolving = 64;

// A search begins only when those before it have no use for the room, so a tick's work and the
// memory in use do not grow with the length of the list.
absl::StatusOr<std::vector<Contact>> SearchAll(EventLoop& loop, const Targets& targets,
                                               const std::atomic<int>& interrupts,
                                               const Question& question) {
  SearchContext context{loop, targets, question};
  std::vector<std::vector<Contact>> found(targets.addresses.size());
  std::list<std::pair<size_t, NameSearch>> active;
  for (size_t next = 0; interrupts == 0; loop.RunUntil(MonotonicNs() + kTickNs)) {
    const int64_t now_ns = MonotonicNs();
    size_t resolving = 0;
    bool full = false;  // The pacer was full at some point; later searches may free room.
    for (auto entry = active.begin();;) {
      if (entry == active.end()) {
        if (next == found.size() || resolving >= kMaxResolving || full) break;
        entry = active.emplace(entry, std::piecewise_construct, std::tuple(next),
                               std::tie(context, targets.addresses[next]));
        ++next;
      }
      auto& [index, search] = *entry;
      search.Advance(now_ns);
      const bool done = search.done(now_ns);
      if (done) found[index] = search.TakeContacts();
      resolving += !done && search.resolving() ? 1 : 0;
      full = full || !context.pacer.HasRoom(now_ns);
      entry = done ? active.erase(entry) : std::next(entry);
    }
    if (!active.empty() || next < found.size()) continue;
    std::vector<Contact> contacts;
    contacts.reserve(found.size());
    for (std::vector<Contact>& some : found) std::ranges::move(some, std::back_inserter(contacts));
    return contacts;
  }
  return absl::CancelledError("interrupted before anything was recorded");
}

std::string ListJobs(const Jobs& jobs) {
  std::string list;
  for (const auto& [job, count] : jobs) {
    absl::StrAppend(&list, list.empty() ? "" : ", ", "'", job, "' (", count,
                    count == 1 ? " worker)" : " workers)");
  }
  return list;
}

void DropRepeats(std::vector<Contact>& contacts) {
  // A port that was asked for by its number stays, though the search of its host would leave it
  // out.
  std::ranges::stable_partition(contacts, [](const Contact& contact) { return !contact.stranger; });
  absl::flat_hash_set<uint64_t> instances;
  absl::flat_hash_set<std::pair<std::string, uint16_t>> failed;
  std::erase_if(contacts, [&](const Contact& contact) {
    const rpc::Address& at = contact.address;
    return contact.failure ? !failed.emplace(at.ip.empty() ? at.host : at.ip, *at.port).second
                           : !instances.insert(contact.reply.worker().instance_id()).second;
  });
}

void DropStrangers(const Targets& targets, JobCount jobs, std::vector<Contact>& contacts) {
  constexpr size_t kMaxNamed = 4;
  std::string names;
  size_t count = 0;
  std::erase_if(contacts, [&](const Contact& contact) {
    if (!contact.stranger) return false;
    // Where every job is wanted, so is a stopped worker that may be of another of the user's jobs.
    const bool stopped = contact.failure->status == trace::WorkerStatus::kTimeout;
    if (jobs == JobCount::kAny && stopped && !contact.owner) return false;
    if (++count <= kMaxNamed) {
      const bool other_user = contact.owner && *contact.owner != geteuid();
      absl::StrAppend(&names, names.empty() ? "" : ", ", contact.address.ToString(), " (",
                      other_user ? DescribeUser(*contact.owner) : "another job's", ")");
    }
    return true;
  });
  if (count > kMaxNamed) absl::StrAppend(&names, " and ", count - kMaxNamed, " more");
  if (count > 0 && targets.note) targets.note("left out what is not yours: " + names);
}

void NoteTokenlessServers(const Targets& targets, const std::vector<Contact>& contacts) {
  if (!targets.connect.tls_from_token || !targets.note) return;
  for (const Contact& contact : contacts) {
    if (!contact.stock) continue;
    targets.note(absl::StrCat(contact.address.ToString(),
                              ": a stock profiler server has no token, so it is neither "
                              "authenticated nor encrypted"));
  }
}

// Reports that no worker that answered matches `is_wanted`. That is bad usage, unless an address
// failed and so may be the wanted worker.
absl::Status ReportMissing(const std::string& is_wanted, std::vector<Contact>& contacts) {
  const auto failed = std::ranges::find_if(
      contacts, [](const Contact& contact) { return contact.failure && !contact.stock; });
  if (failed == contacts.end()) return absl::InvalidArgumentError("no worker " + is_wanted);
  absl::StrAppend(&failed->failure->message, ". No worker that answered ", ToValidUtf8(is_wanted));
  return absl::OkStatus();
}

absl::Status KeepJob(const Targets& targets, std::vector<Contact>& contacts) {
  JobFilter filter(targets);
  Jobs jobs;
  for (const Contact& contact : contacts) {
    if (contact.failure) continue;
    filter.Notice(contact.reply.worker().job());
    ++jobs[contact.reply.worker().job()];
  }
  std::erase_if(contacts, [&](const Contact& contact) { return !filter.Wants(contact.job); });
  const auto answered = [](const Contact& contact) { return !contact.failure; };
  if (jobs.empty() || std::ranges::any_of(contacts, answered)) return absl::OkStatus();
  return ReportMissing(
      absl::StrCat("belongs to the job '", targets.job ? *targets.job : *targets.job_hint,
                   "'; found ", ListJobs(jobs),
                   targets.job ? "" : "; --job takes one of those instead"),
      contacts);
}

absl::Status KeepRanks(const Targets& targets, std::vector<Contact>& contacts) {
  RankChoice choice(targets.ranks);
  const size_t left_out = std::erase_if(contacts, [&choice](const Contact& contact) {
    if (contact.failure) return contact.stock;
    return !choice.Add(contact.rank(), contact.reply.worker().world_size());
  });
  if (!choice.any_found()) {
    return left_out == 0 ? absl::OkStatus()
                         : ReportMissing(choice.DescribeMissing(targets.ranks), contacts);
  }
  if (choice.AllFound()) {
    std::erase_if(contacts, [](const Contact& contact) { return contact.failure.has_value(); });
  }
  // Missing ranks within the world size are reported later, as losses.
  const std::vector<trace::RankRange> unknown = choice.Unknown();
  return unknown.empty() ? absl::OkStatus()
                         : ReportMissing(choice.DescribeMissing(unknown), contacts);
}

// An address with no listener takes no descriptor, so the number needed is known only after the
// search.
absl::Status CheckRoom(const std::vector<Contact>& contacts) {
  const size_t left_out = std::ranges::count_if(contacts, [](const Contact& contact) {
    return contact.failure && contact.failure->out_of_descriptors;
  });
  const size_t reached =
      std::ranges::count_if(contacts, [](const Contact& contact) { return !contact.failure; });
  return left_out == 0 ? absl::OkStatus() : CheckDescriptors(reached + left_out);
}

absl::Status CheckBareHosts(const std::vector<Contact>& contacts) {
  Jobs jobs;
  for (const Contact& contact : contacts) {
    if (contact.from_bare_host && !contact.failure) ++jobs[contact.reply.worker().job()];
  }
  return CheckOneJob(jobs);
}

}  // namespace

absl::StatusOr<std::vector<Contact>> Discover(EventLoop& loop, const Targets& targets,
                                              const std::atomic<int>& interrupts, JobCount jobs,
                                              const Question& question) {
  absl::StatusOr<std::vector<Contact>> contacts = SearchAll(loop, targets, interrupts, question);
  if (!contacts.ok()) return contacts;
  RETURN_IF_ERROR(CheckRoom(*contacts));
  DropRepeats(*contacts);
  DropStrangers(targets, jobs, *contacts);
  NoteTokenlessServers(targets, *contacts);
  absl::Status kept = KeepJob(targets, *contacts);
  if (kept.ok() && jobs == JobCount::kOne) kept = CheckBareHosts(*contacts);
  if (kept.ok() && !targets.ranks.empty()) kept = KeepRanks(targets, *contacts);
  RETURN_IF_ERROR(kept);
  std::ranges::stable_sort(*contacts, {}, [](const Contact& contact) {
    const v1::Worker& worker = contact.reply.worker();
    return std::tuple(contact.failure.has_value(), std::string_view(worker.job()),
                      !worker.has_rank(), worker.rank());
  });
  return contacts;
}

absl::Status CheckOneJob(const Jobs& jobs) {
  if (jobs.size() <= 1) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("these hosts run several jobs: ", ListJobs(jobs), "; choose one with --job"));
}

}  // namespace profctl::client
