#include "client/watch/poller.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "client/discovery.h"
#include "trace/system_clock.h"

namespace profctl::client::watch {
namespace {

// A longer gap between runs means that this process was held up, and not the workers.
constexpr int64_t kHeldUpNs = 500'000'000;

bool IsLive(const Reading& reading) { return reading.heard_ns != 0 && reading.answering(); }

}  // namespace

Poller::Poller(PollOptions options)
    : options_(std::move(options)), job_(options_.targets.job), ran_ns_(trace::MonotonicNs()) {
  for (const rpc::Address& address : options_.targets.addresses) {
    hosts_.emplace_back(loop_, options_, address);
  }
}

absl::Status Poller::Run(int64_t until_ns) {
  const auto read_clock = [this] {
    const int64_t now_ns = trace::MonotonicNs();
    if (now_ns - std::exchange(ran_ns_, now_ns) > kHeldUpNs) {
      for (HostPoller& host : hosts_) host.Excuse(now_ns);
    }
    return now_ns;
  };
  readings_.clear();
  const int64_t start_ns = read_clock();
  for (HostPoller& host : hosts_) host.Ask(start_ns);
  loop_.RunUntil(until_ns);
  const int64_t now_ns = read_clock();
  if (absl::Status chosen = ChooseJob(now_ns); !chosen.ok() || undecided_) return chosen;
  ForgetReplaced(now_ns);
  List(now_ns);
  return absl::OkStatus();
}

absl::Status Poller::ChooseJob(int64_t now_ns) {
  std::vector<const Reading*> all;
  for (HostPoller& host : hosts_) {
    if (host.bare() || options_.targets.job) host.List(std::nullopt, now_ns, all);
  }
  Jobs jobs;
  bool present = false;  // A stopped job is still there.
  for (const Reading* reading : all) {
    if (IsLive(*reading)) ++jobs[reading->info.job];
    present = present || (reading->heard_ns != 0 && reading->info.job == job_ &&
                          reading->info.status != trace::WorkerStatus::kUnreachable);
  }
  undecided_ = !job_ && jobs.size() > 1;
  if (!job_ && std::ranges::any_of(hosts_, &HostPoller::searching)) return absl::OkStatus();
  if (undecided_) return CheckOneJob(jobs);
  // A launcher may give the job a new name when it starts it again.
  if (!options_.targets.job && !present && jobs.size() == 1) job_ = jobs.begin()->first;
  other_job_.reset();
  for (const auto& [job, count] : jobs) {
    if (job != job_ && (!options_.targets.job || !present)) other_job_ = job;
  }
  return absl::OkStatus();
}

// A rank that has come back on another port is no longer missing from the old one.
void Poller::ForgetReplaced(int64_t now_ns) {
  List(now_ns);
  absl::flat_hash_set<int32_t> live_ranks;
  for (const Reading* reading : readings_) {
    if (IsLive(*reading)) live_ranks.insert(reading->info.rank);
  }
  for (HostPoller& host : hosts_) {
    std::vector<const Reading*> readings;
    if (host.bare()) host.List(std::nullopt, now_ns, readings);
    for (const Reading* reading : readings) {
      const trace::WorkerInfo& worker = reading->info;
      if (reading->heard_ns == 0 || worker.status != trace::WorkerStatus::kUnreachable) continue;
      // Nothing tells who replaces a worker without a rank. One that did no work is not missed.
      const bool replaced = worker.rank >= 0 ? live_ranks.contains(worker.rank) : !IdleNs(worker);
      if (replaced || (job_ && worker.job != job_)) host.Forget(*reading);
    }
  }
}

void Poller::List(int64_t now_ns) {
  readings_.clear();
  for (HostPoller& host : hosts_) {
    host.List(host.bare() ? job_ : options_.targets.job, now_ns, readings_);
  }
  absl::flat_hash_set<uint64_t> instances;
  absl::flat_hash_set<std::string_view> addresses;
  std::erase_if(readings_, [&](const Reading* reading) {
    return !addresses.insert(reading->info.address).second ||
           (reading->heard_ns != 0 && !instances.insert(reading->instance_id).second);
  });
}

Targets Poller::targets() const {
  Targets targets = options_.targets;
  targets.addresses.clear();
  for (const Reading* reading : readings_) {
    absl::StatusOr<rpc::Address> address = rpc::ParseAddress(reading->info.address);
    if (address.ok()) targets.addresses.push_back(*std::move(address));
  }
  return targets;
}

}  // namespace profctl::client::watch
