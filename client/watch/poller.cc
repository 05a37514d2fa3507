#include "client/watch/poller.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "base/system_clock.h"
#include "client/discovery/discovery.h"
#include "client/discovery/rank_choice.h"

namespace profctl::client::watch {
namespace {

// A longer gap between runs means that this process was held up, and not the workers.
constexpr int64_t kHeldUpNs = 500'000'000;

bool IsLive(const Reading& reading) { return reading.heard_ns != 0 && reading.answering(); }

}  // namespace

Poller::Poller(PollOptions options)
    : options_(std::move(options)),
      resolver_(options_.targets.timeout_ns),
      filter_(options_.targets),
      job_(filter_.job()),
      ran_ns_(MonotonicNs()) {
  for (const rpc::Address& address : options_.targets.addresses) {
    hosts_.emplace_back(loop_, pacer_, resolver_, options_, address);
  }
}

absl::Status Poller::Run(int64_t until_ns) {
  const auto read_clock = [this] {
    const int64_t now_ns = MonotonicNs();
    if (now_ns - std::exchange(ran_ns_, now_ns) > kHeldUpNs) {
      for (NamePoller& host : hosts_) host.Excuse(now_ns);
    }
    return now_ns;
  };
  readings_.clear();
  Ask(read_clock());
  loop_.RunUntil(until_ns);
  const int64_t now_ns = read_clock();
  for (NamePoller& host : hosts_) host.Choose();
  if (absl::Status chosen = ChooseJob(now_ns); !chosen.ok() || undecided_) return chosen;
  ForgetReplaced(now_ns);
  List(now_ns);
  if (!options_.targets.ranks.empty()) KeepRanks();
  return absl::OkStatus();
}

// Hosts take turns at the room for new connections, so that dead ones cannot keep it all.
void Poller::Ask(int64_t now_ns) {
  std::optional<size_t> first_left_out;
  for (size_t i = 0; i < hosts_.size(); ++i) {
    const size_t index = (turn_ + i) % hosts_.size();
    const bool had_room = pacer_.HasRoom(now_ns);
    if (!hosts_[index].Ask(now_ns) && !had_room && !first_left_out) first_left_out = index;
  }
  turn_ = first_left_out.value_or(turn_);
}

absl::Status Poller::ChooseJob(int64_t now_ns) {
  std::vector<const Reading*> all;
  for (NamePoller& host : hosts_) {
    if (host.bare() || filter_.job() || options_.targets.job_hint) host.List(nullptr, now_ns, all);
  }
  for (const Reading* reading : all) {
    if (IsLive(*reading)) filter_.Notice(reading->info.job);
  }
  if (filter_.job()) job_ = filter_.job();
  Jobs jobs;
  std::optional<std::string> unwanted;
  bool present = false;  // A stopped job is still there.
  for (const Reading* reading : all) {
    const std::string& job = reading->info.job;
    if (IsLive(*reading) && filter_.Wants({.is = job, .slurm_job = reading->slurm_job})) {
      ++jobs[job];
    } else if (IsLive(*reading)) {
      unwanted = job;
    }
    present = present || (reading->heard_ns != 0 && job == job_ &&
                          reading->info.status != trace::WorkerStatus::kUnreachable);
  }
  undecided_ = !job_ && jobs.size() > 1;
  if (!job_ && searching()) return absl::OkStatus();
  if (undecided_) return CheckOneJob(jobs);
  // A launcher may give the job a new name when it starts it again.
  if (!present && jobs.size() == 1) job_ = jobs.begin()->first;
  other_job_ = present || !jobs.empty() ? std::nullopt : unwanted;
  for (const auto& [job, count] : jobs) {
    if (job != job_) other_job_ = job;
  }
  return absl::OkStatus();
}

// A rank that has come back on another port, or in another pod, is no longer missing.
void Poller::ForgetReplaced(int64_t now_ns) {
  List(now_ns);
  absl::flat_hash_set<int32_t> live_ranks;
  for (const Reading* reading : readings_) {
    if (IsLive(*reading)) live_ranks.insert(reading->info.rank);
  }
  for (NamePoller& host : hosts_) host.ForgetReplaced(live_ranks, job_, now_ns);
}

void Poller::List(int64_t now_ns) {
  readings_.clear();
  const JobFilter on_bare_hosts = filter_.Narrowed(job_);
  for (NamePoller& host : hosts_) {
    host.List(host.bare() ? &on_bare_hosts : &filter_, now_ns, readings_);
  }
  absl::flat_hash_set<uint64_t> instances;
  absl::flat_hash_set<std::string_view> addresses;
  std::erase_if(readings_, [&](const Reading* reading) {
    return !addresses.insert(reading->info.address).second ||
           (reading->heard_ns != 0 && !instances.insert(reading->instance_id).second);
  });
}

void Poller::KeepRanks() {
  const std::vector<trace::RankRange>& ranks = options_.targets.ranks;
  RankChoice choice(ranks);
  const size_t left_out = std::erase_if(readings_, [&choice](const Reading* reading) {
    return reading->heard_ns != 0 && !choice.Add(reading->info.rank, reading->info.world_size);
  });
  if (choice.AllFound()) {
    std::erase_if(readings_, [](const Reading* reading) { return reading->heard_ns == 0; });
  }
  const std::vector<trace::RankRange> lacking = choice.any_found() ? choice.Unknown() : ranks;
  const bool heard = choice.any_found() || left_out > 0;
  lack_ =
      heard && !lacking.empty() ? "no worker that answered " + choice.DescribeLack(lacking) : "";
}

bool Poller::searching() const { return std::ranges::any_of(hosts_, &NamePoller::searching); }

Targets Poller::targets() const {
  Targets targets = options_.targets;
  targets.whole_job = !WantedRanks(targets).empty();
  targets.addresses.clear();
  targets.addresses.reserve(readings_.size());
  std::vector<trace::RankRange> found;
  for (const Reading* reading : readings_) {
    targets.addresses.push_back(reading->address);
    if (reading->heard_ns != 0) found.push_back({reading->info.rank, reading->info.rank});
  }
  // A snapshot would refuse ranks that nothing promises, and the watch tells of those itself.
  if (!lack_.empty() && !found.empty()) {
    std::ranges::sort(found, {}, &trace::RankRange::first);
    found.erase(std::ranges::unique(found).begin(), found.end());
    targets.ranks = std::move(found);
  }
  return targets;
}

}  // namespace profctl::client::watch
