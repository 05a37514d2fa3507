#include "client/watch/name_poller.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace profctl::client::watch {
namespace {

// Between lookups of a name. Many names share a budget.
constexpr int64_t kLookupNs = 2'000'000'000;
constexpr int64_t kLookupPerNameNs = 50'000'000;

}  // namespace

NamePoller::NamePoller(EventLoop& loop, Pacer& pacer, Resolver& resolver,
                       const PollOptions& options, rpc::Address address)
    : loop_(loop),
      pacer_(pacer),
      resolver_(resolver),
      options_(options),
      address_(std::move(address)) {
  unresolved_.address = {address_.host, address_.port.value_or(rpc::kFirstPort)};
  unresolved_.info.address = unresolved_.address.ToString();
  if (std::optional<rpc::Address> ready = WithoutLookup(address_, options.targets)) {
    ips_[address_.host].host =
        std::make_unique<HostPoller>(loop, pacer, options, *std::move(ready));
    lookup_ns_ = INT64_MAX;
  }
}

bool NamePoller::searching() const {
  if (ips_.empty()) return unresolved_.answering();
  return std::ranges::any_of(
      ips_, [](const auto& entry) { return entry.second.kept && entry.second.host->searching(); });
}

void NamePoller::Resolve(int64_t now_ns) {
  if (lookup_ == nullptr && now_ns >= lookup_ns_) lookup_ = resolver_.Start(address_.host);
  const std::optional<Resolver::Answer> answer =
      lookup_ != nullptr ? resolver_.Poll(*lookup_) : std::nullopt;
  if (!answer) return;
  lookup_.reset();
  lookup_ns_ =
      now_ns + std::max(kLookupNs, kLookupPerNameNs * std::ssize(options_.targets.addresses));
  // The addresses that it had stay, for the name service may be what has failed.
  if (!answer->ok()) {
    Failure failure = ExplainLookup(answer->status());
    unresolved_.info.status = failure.status;
    unresolved_.info.message = std::move(failure.message);
    return;
  }
  for (auto& [text, ip] : ips_) ip.departed = true;
  for (const std::string& text : **answer) {
    Ip& ip = ips_[text];
    ip.departed = false;
    if (ip.host == nullptr) {
      ip.host = std::make_unique<HostPoller>(loop_, pacer_, options_, AtIp(address_, text));
    }
  }
}

bool NamePoller::Ask(int64_t now_ns) {
  Resolve(now_ns);
  bool all_asked = true;
  for (auto& [text, ip] : ips_) {
    if (ip.kept || !live_) all_asked = ip.host->Ask(now_ns) && all_asked;
  }
  return all_asked;
}

void NamePoller::Excuse(int64_t now_ns) {
  for (auto& [text, ip] : ips_) ip.host->Excuse(now_ns);
}

void NamePoller::Choose() {
  live_ = std::ranges::any_of(ips_, [](const auto& entry) { return entry.second.host->live(); });
  if (ips_.empty()) return;
  AddressChoice choice{.kept = {true}, .one_machine = true};
  if (ips_.size() > 1) {
    std::vector<AddressSigns> signs;
    signs.reserve(ips_.size());
    for (const auto& [text, ip] : ips_) signs.push_back(ip.host->signs());
    choice = ChooseAddresses(address_.host, signs);
  }
  size_t i = 0;
  for (auto& [text, ip] : ips_) {
    ip.kept = choice.kept[i++];
    ip.host->ShowAs(choice.one_machine ? address_.host : text);
  }
}

void NamePoller::List(const JobFilter* filter, int64_t now_ns,
                      std::vector<const Reading*>& readings) {
  if (ips_.empty()) readings.push_back(&unresolved_);
  for (auto& [text, ip] : ips_) {
    if (ip.kept) ip.host->List(filter, now_ns, readings);
  }
}

void NamePoller::ForgetReplaced(const absl::flat_hash_set<int32_t>& live_ranks,
                                const std::optional<std::string>& job, int64_t now_ns) {
  // Nothing tells who replaces a worker without a rank. One that did no work is not missed.
  const auto is_replaced = [&](const Reading* reading) {
    const trace::WorkerInfo& worker = reading->info;
    return !reading->answering() &&
           ((worker.rank >= 0 ? live_ranks.contains(worker.rank) : !IdleNs(worker)) ||
            (job && bare() && worker.job != job));
  };
  std::vector<const Reading*> readings;
  for (auto entry = ips_.begin(); entry != ips_.end();) {
    const Ip& ip = entry->second;
    readings.clear();
    if (bare() || ip.departed) ip.host->List(nullptr, now_ns, readings);
    std::erase_if(readings, [](const Reading* reading) { return reading->heard_ns == 0; });
    const bool moved = ip.departed && !ip.host->live() &&
                       std::ranges::all_of(readings, [&](const Reading* reading) {
                         return is_replaced(reading) || (reading->info.rank < 0 && live_);
                       });
    if (moved) {
      entry = ips_.erase(entry);
      continue;
    }
    for (const Reading* reading : readings) {
      if (reading->info.status == trace::WorkerStatus::kUnreachable && is_replaced(reading)) {
        ip.host->Forget(*reading);
      }
    }
    ++entry;
  }
}

}  // namespace profctl::client::watch
