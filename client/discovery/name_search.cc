#include "client/discovery/name_search.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"

namespace profctl::client {

NameSearch::NameSearch(Shared& shared, const rpc::Address& address)
    : shared_(shared), address_(address) {
  if (std::optional<rpc::Address> ready = WithoutLookup(address, shared.targets)) {
    ips_.emplace_back(shared.loop, shared.pacer, shared.targets, *std::move(ready));
    return;
  }
  std::shared_ptr<Resolver::Lookup>& lookup = shared.lookups[address.host];
  if (lookup == nullptr) lookup = shared.resolver.Start(address.host);
  lookup_ = lookup;
}

bool NameSearch::Advance(int64_t now_ns, std::vector<Contact>& found) {
  if (resolving()) {
    const std::optional<Resolver::Answer> answer = shared_.resolver.Poll(*lookup_);
    if (!answer) return false;
    if (!answer->ok()) {
      found.push_back({.address = {address_.host, address_.port.value_or(rpc::kFirstPort)},
                       .from_bare_host = !address_.port,
                       .failure = ExplainLookup(answer->status())});
      return true;
    }
    for (const std::string& ip : **answer) {
      ips_.emplace_back(shared_.loop, shared_.pacer, shared_.targets, AtIp(address_, ip));
    }
  }
  const AddressChoice choice = Choose();
  // An answer at one address may spare the others their scans.
  const bool fresh =
      std::ranges::any_of(ips_, [now_ns](const PortSearch& ip) { return ip.fresh(now_ns); });
  bool done = true;
  for (size_t i = 0; i < ips_.size(); ++i) {
    const bool needed = choice.kept[i] || !choice.has_worker;
    ips_[i].Advance(now_ns, needed && !fresh);
    done = done && (needed ? ips_[i].done() : !ips_[i].fresh(now_ns));
  }
  if (done) Collect(found);
  return done;
}

AddressChoice NameSearch::Choose() const {
  // Most have one address, and thousands of searches come here at every tick.
  if (ips_.size() == 1) return {.kept = {true}, .one_machine = true};
  std::vector<AddressSigns> signs;
  signs.reserve(ips_.size());
  for (const PortSearch& ip : ips_) signs.push_back(ip.signs());
  return ChooseAddresses(address_.host, signs);
}

void NameSearch::Collect(std::vector<Contact>& found) {
  const AddressChoice choice = Choose();
  for (size_t i = 0; i < ips_.size(); ++i) {
    if (!choice.kept[i]) continue;
    for (Contact& contact : ips_[i].TakeContacts()) {
      if (!choice.one_machine) {
        contact.address.host = contact.address.ip;
        if (contact.failure) {
          absl::StrAppend(&contact.failure->message, ". It is an address of ", address_.host);
        }
      }
      found.push_back(std::move(contact));
    }
  }
}

}  // namespace profctl::client
