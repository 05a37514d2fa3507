#include "client/watch/poller.h"

#include <algorithm>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "base/system_clock.h"
#include "client/discovery/discovery.h"
#include "client/discovery/rank_choice.h"
#include "trace/file/messages.h"

namespace profctl::client::watch {
namespace {

// A longer gap between runs means that this process was paused, and not the workers.
constexpr int64_t kPauseNs = 500'000'000;

Question MakeQuestion(const PollOptions& options) {
  v1::StatusRequest request;
  request.set_recent_steps(options.every_step ? kMaxRecentSteps : kUsualSteps);
  return {[request] { return request; }};
}

Polling MakePolling(const PollOptions& options) {
  if (!options.every_step) return {options.interval_ns};
  // A worker is asked again by the time that it has replaced a quarter of its step times.
  return {options.interval_ns,
          [interval_ns = options.interval_ns](const v1::StatusResponse& reply) {
            const auto& times = reply.progress().recent_step_ns();
            const std::optional<int64_t> usual_ns =
                UsualStepNs({times.data(), static_cast<size_t>(times.size())});
            return usual_ns ? *usual_ns * (kMaxRecentSteps / 4) : interval_ns;
          }};
}

// Converts the answer only if `reading` does not have it yet.
void UpdateReading(const Contact& contact, int64_t now_ns, Reading& reading) {
  const v1::StatusResponse& reply = contact.reply;
  if (reading.heard_ns != contact.heard_ns || reading.instance_id != reply.worker().instance_id()) {
    reading = {.info = {.flight_recorder = reply.flight_recorder()},
               .instance_id = reply.worker().instance_id(),
               .asked_ns = contact.asked_ns,
               .heard_ns = contact.heard_ns,
               .slurm_job = reply.slurm_job()};
    if (contact.ever_answered()) trace::Describe(reply.worker(), reply.progress(), reading.info);
  }
  reading.address = contact.address;
  reading.info.address = contact.address.ToString();
  reading.silent_ns = now_ns - contact.due_since_ns.value_or(now_ns);
  const Failure failure = contact.failure.value_or(Failure{trace::WorkerStatus::kOk});
  reading.info.status = failure.status;
  reading.info.message = failure.message;
  reading.out_of_descriptors = failure.out_of_descriptors;
}

}  // namespace

Poller::Poller(const PollOptions& options)
    : targets_(options.targets),
      context_{loop_, targets_, MakeQuestion(options), MakePolling(options)},
      filter_(targets_),
      job_(filter_.job()),
      ran_ns_(MonotonicNs()) {
  for (const rpc::Address& address : targets_.addresses) hosts_.emplace_back(context_, address);
}

absl::Status Poller::Run(int64_t until_ns) {
  readings_.clear();
  Ask(ReadClock());
  loop_.RunUntil(until_ns);
  const int64_t now_ns = ReadClock();
  for (NameSearch& host : hosts_) host.Update(now_ns);
  if (absl::Status chosen = ChooseJob(); !chosen.ok() || undecided_) return chosen;
  ForgetReplaced();
  std::vector<const Contact*> contacts = List();
  if (!targets_.ranks.empty()) KeepRanks(contacts);
  storage_.resize(contacts.size());
  for (size_t i = 0; i < contacts.size(); ++i) {
    UpdateReading(*contacts[i], now_ns, storage_[i]);
    readings_.push_back(&storage_[i]);
  }
  return absl::OkStatus();
}

std::vector<Contact> Poller::AskOnce(
    absl::FunctionRef<v1::StatusRequest(const Contact&)> make_request) {
  constexpr int64_t kTickNs = 2'000'000;
  // A call may end after this function, or never, if its connection is closed.
  struct Round {
    std::vector<Contact> answers;
    size_t pending = 0;
    int64_t heard_ns = 0;
  };
  const auto round = std::make_shared<Round>();
  std::vector<const Contact*> contacts = List();
  if (!targets_.ranks.empty()) KeepRanks(contacts);
  for (const Contact* contact : contacts) {
    if (!contact->ever_answered() && !contact->failure) continue;
    Contact& answer = round->answers.emplace_back(
        Contact{.address = contact->address,
                .failure = contact->failure.value_or(
                    Failure{trace::WorkerStatus::kTimeout, "it did not answer in time"})});
    *answer.reply.mutable_worker() = contact->reply.worker();
    if (!contact->live() || contact->connection == nullptr) continue;
    ++round->pending;
    answer.asked_ns = MonotonicNs();
    contact->connection->Status(make_request(*contact), targets_.timeout_ns,
                                [weak = std::weak_ptr(round), index = round->answers.size() - 1](
                                    absl::StatusOr<v1::StatusResponse> reply) {
                                  const std::shared_ptr<Round> open = weak.lock();
                                  if (open == nullptr) return;
                                  --open->pending;
                                  if (!reply.ok()) return;
                                  Contact& heard = open->answers[index];
                                  heard.failure.reset();
                                  heard.reply = *std::move(reply);
                                  heard.heard_ns = open->heard_ns = MonotonicNs();
                                });
  }
  for (round->heard_ns = ReadClock();
       round->pending > 0 && ReadClock() - round->heard_ns < kSilentNs;) {
    loop_.RunUntil(MonotonicNs() + kTickNs);
  }
  return std::move(round->answers);
}

int64_t Poller::ReadClock() {
  const int64_t now_ns = MonotonicNs();
  if (now_ns - std::exchange(ran_ns_, now_ns) > kPauseNs) {
    for (NameSearch& host : hosts_) host.ResetSilence(now_ns);
  }
  return now_ns;
}

// Hosts take turns at the pacer's room for new connections, so that dead ones cannot keep it all.
void Poller::Ask(int64_t now_ns) {
  std::optional<size_t> first_left_out;
  for (size_t i = 0; i < hosts_.size(); ++i) {
    const size_t index = (turn_ + i) % hosts_.size();
    const bool had_room = context_.pacer.HasRoom(now_ns);
    if (!hosts_[index].Advance(now_ns) && !had_room && !first_left_out) first_left_out = index;
  }
  turn_ = first_left_out.value_or(turn_);
}

absl::Status Poller::ChooseJob() {
  std::vector<const Contact*> all;
  for (const NameSearch& host : hosts_) {
    if (host.bare() || filter_.job() || targets_.job_hint) host.List(nullptr, all);
  }
  for (const Contact* contact : all) {
    if (contact->live()) filter_.Notice(contact->reply.worker().job());
  }
  if (filter_.job()) job_ = filter_.job();
  Jobs jobs;
  std::optional<std::string> unwanted;
  bool present = false;  // A job whose processes are stopped is still present.
  for (const Contact* contact : all) {
    const std::string& job = contact->reply.worker().job();
    if (contact->live() && filter_.Wants(contact->job)) {
      ++jobs[job];
    } else if (contact->live()) {
      unwanted = job;
    }
    present = present || (contact->ever_answered() && job == job_ && !contact->unreachable());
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

// A worker that has stopped answering is no longer missed once its rank answers elsewhere, or if it
// is of another job.
void Poller::ForgetReplaced() {
  absl::flat_hash_set<int32_t> live_ranks;
  for (const Contact* contact : List()) {
    if (contact->live()) live_ranks.insert(contact->rank());
  }
  const auto is_replaced = [&](const Contact& contact) {
    if (!contact.failure) return false;
    if (job_ && contact.from_bare_host && contact.reply.worker().job() != job_) return true;
    if (contact.rank() >= 0) return live_ranks.contains(contact.rank());
    // Nothing shows who replaces a worker without a rank, so it is dropped only if it did no work.
    const v1::Progress& progress = contact.reply.progress();
    return !progress.has_step() && progress.collectives().empty();
  };
  for (NameSearch& host : hosts_) host.Forget(is_replaced);
}

std::vector<const Contact*> Poller::List() const {
  std::vector<const Contact*> contacts;
  const JobFilter on_bare_hosts = filter_.Narrowed(job_);
  for (const NameSearch& host : hosts_)
    host.List(host.bare() ? &on_bare_hosts : &filter_, contacts);
  absl::flat_hash_set<uint64_t> instances;
  absl::flat_hash_set<std::pair<std::string_view, uint16_t>> addresses;
  std::erase_if(contacts, [&](const Contact* contact) {
    return !addresses.emplace(contact->address.host, *contact->address.port).second ||
           (contact->ever_answered() &&
            !instances.insert(contact->reply.worker().instance_id()).second);
  });
  return contacts;
}

void Poller::KeepRanks(std::vector<const Contact*>& contacts) {
  RankChoice choice(targets_.ranks);
  const size_t left_out = std::erase_if(contacts, [&choice](const Contact* contact) {
    return contact->ever_answered() &&
           !choice.Add(contact->rank(), contact->reply.worker().world_size());
  });
  if (choice.AllFound()) {
    std::erase_if(contacts, [](const Contact* contact) { return !contact->ever_answered(); });
  }
  const std::vector<trace::RankRange> missing =
      choice.any_found() ? choice.Unknown() : targets_.ranks;
  const bool heard = choice.any_found() || left_out > 0;
  missing_ranks_ =
      heard && !missing.empty() ? "no worker that answered " + choice.DescribeMissing(missing) : "";
}

bool Poller::searching() const { return std::ranges::any_of(hosts_, &NameSearch::searching); }

Targets Poller::targets() const {
  Targets targets = targets_;
  targets.whole_job = !WantedRanks(targets).empty();
  targets.addresses.clear();
  targets.addresses.reserve(readings_.size());
  std::vector<trace::RankRange> found;
  for (const Reading* reading : readings_) {
    targets.addresses.push_back(reading->address);
    if (reading->heard_ns != 0) found.push_back({reading->info.rank, reading->info.rank});
  }
  // A snapshot would refuse ranks that are outside the world size. The watch reports those itself.
  if (!missing_ranks_.empty() && !found.empty()) {
    std::ranges::sort(found, {}, &trace::RankRange::first);
    found.erase(std::ranges::unique(found).begin(), found.end());
    targets.ranks = std::move(found);
  }
  return targets;
}

}  // namespace profctl::client::watch
