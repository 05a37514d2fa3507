#include "client/discovery/name_search.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"

namespace profctl::client {
namespace {

// The time between two lookups of a name. It grows with the number of names.
constexpr int64_t kLookupNs = 2'000'000'000;
constexpr int64_t kLookupPerNameNs = 50'000'000;

}  // namespace

NameSearch::NameSearch(SearchContext& context, const rpc::Address& address)
    : context_(context),
      address_(address),
      unresolved_{.address = {address.host, address.port.value_or(rpc::kFirstPort)},
                  .from_bare_host = !address.port} {
  if (std::optional<rpc::Address> ready = WithoutLookup(address, context.targets)) {
    ips_.try_emplace(address.host, context, *std::move(ready));
    next_lookup_ns_ = INT64_MAX;
  }
}

void NameSearch::Resolve(int64_t now_ns) {
  if (now_ns < next_lookup_ns_) return;
  if (!std::exchange(looking_up_, true)) {
    // Another entry with this name may have started a lookup that this one has not used yet.
    std::shared_ptr<Resolver::Lookup>& latest = context_.lookups[address_.host];
    if (latest == lookup_) latest = context_.resolver.Start(address_.host);
    lookup_ = latest;
  }
  const std::optional<Resolver::Answer> answer = context_.resolver.Poll(*lookup_);
  if (!answer) return;
  looking_up_ = false;
  const int64_t wait_ns =
      std::max(kLookupNs, kLookupPerNameNs * std::ssize(context_.targets.addresses));
  next_lookup_ns_ = context_.polling ? now_ns + wait_ns : INT64_MAX;
  if (!answer->ok()) {
    // Earlier addresses stay, since the name service may be what has failed.
    unresolved_.failure = ExplainLookup(answer->status());
    return;
  }
  for (auto& [text, ip] : ips_) ip.departed = true;
  for (const std::string& text : **answer) {
    ips_.try_emplace(text, context_, AtIp(address_, text)).first->second.departed = false;
  }
}

bool NameSearch::Advance(int64_t now_ns) {
  using enum PortSearch::Scope;
  Resolve(now_ns);
  if (!context_.polling) Choose();
  // An answer at one address may make the scans of the others unnecessary.
  const bool fresh = std::ranges::any_of(
      ips_, [now_ns](const auto& entry) { return entry.second.search.fresh(now_ns); });
  bool had_room = true;
  for (auto& [text, ip] : ips_) {
    const PortSearch::Scope scope = context_.polling         ? (IsNeeded(ip) ? kAllPorts : kNoPorts)
                                    : IsNeeded(ip) && !fresh ? kAllPorts
                                                             : kKnownPorts;
    had_room = ip.search.Advance(now_ns, scope) && had_room;
  }
  return had_room;
}

void NameSearch::Choose() {
  // Most names have one address, and thousands of searches come here at every tick.
  if (ips_.size() <= 1) {
    one_machine_ = true;
    for (auto& [text, ip] : ips_) ip.kept = true;
    return;
  }
  std::vector<AddressState> states;
  states.reserve(ips_.size());
  for (const auto& [text, ip] : ips_) states.push_back(ip.search.state());
  const AddressChoice choice = ChooseAddresses(address_.host, states);
  has_worker_ = choice.has_worker;
  one_machine_ = choice.one_machine;
  size_t i = 0;
  for (auto& [text, ip] : ips_) ip.kept = choice.kept[i++];
}

bool NameSearch::done(int64_t now_ns) const {
  return !resolving() && std::ranges::all_of(ips_, [&](const auto& entry) {
    const Ip& ip = entry.second;
    return IsNeeded(ip) ? ip.search.done() : !ip.search.fresh(now_ns);
  });
}

std::vector<Contact> NameSearch::TakeContacts() {
  Choose();
  std::vector<Contact> found;
  if (ips_.empty()) found.push_back(std::move(unresolved_));
  for (auto& [text, ip] : ips_) {
    if (!ip.kept) continue;
    if (!one_machine_) ip.search.ShowAs(text);
    for (Contact& contact : ip.search.TakeContacts()) {
      if (!one_machine_ && contact.failure) {
        absl::StrAppend(&contact.failure->message, ". It is an address of ", address_.host);
      }
      found.push_back(std::move(contact));
    }
  }
  return found;
}

void NameSearch::Update(int64_t now_ns) {
  Choose();
  has_worker_ = false;  // Only a worker that is still answering counts.
  for (auto& [text, ip] : ips_) {
    ip.search.MarkSilent(now_ns);
    ip.search.ShowAs(one_machine_ ? address_.host : text);
    has_worker_ = has_worker_ || ip.search.live();
  }
}

void NameSearch::Forget(absl::FunctionRef<bool(const Contact&)> is_replaced) {
  const auto is_missed = [&](const Contact* contact) {
    return contact->ever_answered() && !is_replaced(*contact) &&
           (contact->rank() >= 0 || !has_worker_);
  };
  std::erase_if(ips_, [&](const auto& entry) {
    const Ip& ip = entry.second;
    if (!ip.departed || ip.search.live()) return false;
    std::vector<const Contact*> contacts;
    ip.search.List(nullptr, contacts);
    return std::ranges::none_of(contacts, is_missed);
  });
  for (auto& [text, ip] : ips_) ip.search.Forget(is_replaced);
}

bool NameSearch::searching() const {
  return resolving() || std::ranges::any_of(ips_, [](const auto& entry) {
           return entry.second.kept && entry.second.search.searching();
         });
}

void NameSearch::ResetSilence(int64_t now_ns) {
  for (auto& [text, ip] : ips_) ip.search.ResetSilence(now_ns);
}

void NameSearch::List(const JobFilter* filter, std::vector<const Contact*>& contacts) const {
  if (ips_.empty()) contacts.push_back(&unresolved_);
  for (const auto& [text, ip] : ips_) {
    if (ip.kept) ip.search.List(filter, contacts);
  }
}

}  // namespace profctl::client
