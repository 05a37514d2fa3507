#include "client/watch/host_poller.h"

#include <algorithm>
#include <utility>

#include "base/system_clock.h"
#include "client/transport/failure.h"
#include "profctl/v1/profiler.pb.h"
#include "trace/file/messages.h"

namespace profctl::client::watch {
namespace {

using trace::WorkerStatus;

// A worker is shown as silent after this long, though its call may still succeed.
constexpr int64_t kSilentNs = 1'000'000'000;
constexpr int64_t kFirstScanNs = 500'000'000;
// Between scans of a host. Many hosts share a budget, since each scan makes 64 connections.
constexpr int64_t kScanNs = 2'000'000'000;
constexpr int64_t kScanPerHostNs = 100'000'000;

}  // namespace

HostPoller::HostPoller(EventLoop& loop, Pacer& pacer, const PollOptions& options,
                       rpc::Address address)
    : loop_(loop),
      pacer_(pacer),
      options_(options),
      address_(std::move(address)),
      scan_ns_(MonotonicNs() + kFirstScanNs) {
  Add(address_.port.value_or(rpc::kFirstPort)).has_worker = !bare();
}

bool HostPoller::searching() const {
  return std::ranges::any_of(ports_, [](const auto& entry) {
    const Reading& reading = entry.second.reading;
    return reading.heard_ns == 0 && reading.info.message.empty();
  });
}

bool HostPoller::live() const {
  return std::ranges::any_of(ports_, [](const auto& entry) {
    return entry.second.reading.heard_ns != 0 && entry.second.reading.answering();
  });
}

AddressSigns HostPoller::signs() const {
  AddressSigns signs{.ip = address_.ip};
  for (const auto& [number, port] : ports_) {
    const Reading& reading = port.reading;
    if (reading.heard_ns != 0) {
      signs.AddWorker(reading.instance_id, reading.info.host);
    } else if (!reading.answering()) {
      signs.AddFailure(reading.info.status);
    } else if (port.has_worker || number == rpc::kFirstPort || scans_ == 1) {
      signs.AddAwaited();
    }
  }
  return signs;
}

void HostPoller::ShowAs(const std::string& host) {
  if (host == address_.host) return;
  address_.host = host;
  for (auto& [number, port] : ports_) Label(number, port.reading);
}

void HostPoller::Label(uint16_t number, Reading& reading) const {
  reading.address = address_;
  reading.address.port = number;
  reading.info.address = reading.address.ToString();
}

HostPoller::Port& HostPoller::Add(uint16_t number) {
  const auto [entry, added] = ports_.try_emplace(number);
  if (added) Label(number, entry->second.reading);
  return entry->second;
}

bool HostPoller::Ask(int64_t now_ns) {
  // While one worker answers, it lists the others.
  const bool listed = live();
  std::erase_if(ports_, [listed](const auto& entry) {
    const auto& [number, port] = entry;
    const bool failed = !port.calling && !port.reading.answering();
    return !port.has_worker && (listed || (failed && number != rpc::kFirstPort));
  });
  bool all_asked = true;
  if (bare() && !listed) {
    Add(rpc::kFirstPort);
    const bool due = now_ns >= scan_ns_ && !host_down_;
    all_asked = !due || pacer_.HasRoom(now_ns);
    if (due && all_asked) {
      ++scans_;
      scan_ns_ =
          now_ns + std::max(kScanNs, kScanPerHostNs * std::ssize(options_.targets.addresses));
      for (uint16_t number = rpc::kFirstPort; number <= rpc::kLastPort; ++number) Add(number);
    }
  }
  for (auto& [number, port] : ports_) {
    if (port.calling || now_ns < port.next_ns) continue;
    if (port.proven || pacer_.HasRoom(now_ns)) {
      Call(number, port, now_ns);
    } else {
      all_asked = false;
    }
  }
  return all_asked;
}

void HostPoller::Call(uint16_t number, Port& port, int64_t now_ns) {
  if (port.connection == nullptr) {
    port.connection =
        std::make_unique<Connection>(loop_, port.reading.address, options_.targets.connect);
  }
  if (!port.proven) port.slot.emplace(pacer_, now_ns);
  port.calling = true;
  port.excused = false;
  port.next_ns = now_ns + options_.interval_ns;
  if (!port.due_since_ns) port.due_since_ns = now_ns;
  port.connection->Status(
      options_.targets.timeout_ns,
      [this, number, &port, now_ns](const absl::StatusOr<v1::StatusResponse>& reply) {
        port.calling = false;
        port.slot.reset();
        if (reply.ok() && reply->has_worker()) return TakeAnswer(port, now_ns, *reply);
        TakeFailure(number, port, reply.ok() ? absl::UnimplementedError("") : reply.status());
      },
      options_.every_step ? kMaxRecentSteps : kUsualSteps);
}

void HostPoller::TakeAnswer(Port& port, int64_t asked_ns, const v1::StatusResponse& reply) {
  Reading& reading = port.reading;
  reading = {.info = {.address = reading.info.address, .flight_recorder = reply.flight_recorder()},
             .instance_id = reply.worker().instance_id(),
             .asked_ns = asked_ns,
             .heard_ns = MonotonicNs(),
             .address = reading.address};
  trace::Describe(reply.worker(), reply.progress(), reading.info);
  port.has_worker = port.proven = true;
  port.due_since_ns.reset();
  reading.slurm_job = reply.slurm_job();
  port.clue = {.is = reading.info.job, .slurm_job = reading.slurm_job};
  const std::optional<int64_t> usual_ns = UsualStepNs(reading.info.recent_step_ns);
  if (options_.every_step && usual_ns) {
    port.next_ns = std::min(port.next_ns, asked_ns + (*usual_ns * (kMaxRecentSteps / 4)));
  }
  if (!bare()) return;
  for (const v1::Sibling& sibling : reply.siblings()) {
    if (sibling.port() < rpc::kFirstPort || sibling.port() > rpc::kLastPort) continue;
    Port& other = Add(sibling.port());
    other.has_worker = true;
    if (other.reading.heard_ns == 0) {
      (sibling.same_job() ? other.clue.is : other.clue.is_not) = port.clue.is;
    }
  }
}

void HostPoller::TakeFailure(uint16_t number, Port& port, const absl::Status& error) {
  // A new connection is tried at once, where an old one would back off for up to two minutes. Its
  // failure also tells the cause better than a broken one's does.
  const bool timed_out = absl::IsDeadlineExceeded(error);
  if (!timed_out) port.connection.reset();
  if (timed_out ? port.excused : std::exchange(port.proven, false)) {
    port.next_ns = 0;
    return;
  }
  Failure failure = ExplainFailure(error, port.reading.address, options_.targets);
  port.reading.out_of_descriptors |= failure.out_of_descriptors;
  port.reading.info.status = failure.status;
  port.reading.info.message = std::move(failure.message);
  if (!bare()) return;
  if (port.reading.heard_ns == 0 && !timed_out) {
    port.has_worker = failure.status == WorkerStatus::kUnauthenticated;
  }
  if (number != rpc::kFirstPort) return;
  host_down_ = failure.whole_host;
  if (scans_ == 0) scan_ns_ = 0;
}

void HostPoller::Excuse(int64_t now_ns) {
  for (auto& [number, port] : ports_) {
    if (!port.due_since_ns || !port.reading.answering()) continue;
    port.excused = true;
    port.due_since_ns = now_ns;
  }
}

void HostPoller::List(const JobFilter* filter, int64_t now_ns,
                      std::vector<const Reading*>& readings) {
  const bool empty =
      std::ranges::none_of(ports_, [](const auto& entry) { return entry.second.has_worker; });
  for (auto& [number, port] : ports_) {
    Reading& reading = port.reading;
    reading.silent_ns = now_ns - port.due_since_ns.value_or(now_ns);
    if (reading.answering() && reading.silent_ns >= kSilentNs) {
      reading.info.status = WorkerStatus::kTimeout;
    }
    const bool foreign = filter != nullptr && !filter->Wants(port.clue);
    if (port.has_worker ? !foreign : empty && number == rpc::kFirstPort) {
      readings.push_back(&reading);
    }
  }
}

void HostPoller::Forget(const Reading& reading) {
  if (!bare()) return;
  std::erase_if(ports_, [&](const auto& entry) { return &entry.second.reading == &reading; });
}

}  // namespace profctl::client::watch
