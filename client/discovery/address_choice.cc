#include "client/discovery/address_choice.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"

namespace profctl::client {
namespace {

using Sign = AddressSigns::Sign;

bool IsIpv6(const AddressSigns& address) { return absl::StrContains(address.ip, ':'); }

std::string_view FirstLabel(std::string_view name) { return name.substr(0, name.find('.')); }

struct Family {
  bool ipv6 = false;
  Sign best = Sign::kUnreachable;
  size_t size = 0;

  auto Merit() const { return std::tuple(best, best == Sign::kWorker ? size : 0, !ipv6); }
};

// With both families each host has an address in each, so one family speaks for the failures.
Family MainFamily(std::span<const AddressSigns> addresses) {
  Family four;
  Family six{.ipv6 = true};
  for (const AddressSigns& address : addresses) {
    Family& family = IsIpv6(address) ? six : four;
    family.best = std::max(family.best, address.sign);
    ++family.size;
  }
  return four.size == 0 || six.Merit() > four.Merit() ? six : four;
}

}  // namespace

void AddressSigns::AddAwaited() { sign = std::max(sign, Sign::kAwaited); }

void AddressSigns::AddFailure(trace::WorkerStatus status) {
  if (status == trace::WorkerStatus::kUnreachable) return;
  // A port that wants a token is a worker.
  sign = std::max(sign,
                  status == trace::WorkerStatus::kUnauthenticated ? Sign::kWorker : Sign::kFailed);
}

void AddressSigns::AddWorker(uint64_t instance_id, std::string_view host) {
  sign = Sign::kWorker;
  instances.push_back(instance_id);
  worker_host = host;
}

AddressChoice ChooseAddresses(std::string_view name, std::span<const AddressSigns> addresses) {
  const Family main = MainFamily(addresses);
  AddressChoice choice{.kept = std::vector<bool>(addresses.size()),
                       .has_worker = main.best == Sign::kWorker};
  absl::flat_hash_map<uint64_t, bool> seen_in_ipv6;
  std::optional<size_t> best;
  size_t with_own_workers = 0;
  bool looks_like_one = main.size == 1;
  for (const bool ipv6 : {main.ipv6, !main.ipv6}) {
    for (size_t i = 0; i < addresses.size(); ++i) {
      const AddressSigns& address = addresses[i];
      if (IsIpv6(address) != ipv6) continue;
      if (!best && address.sign == main.best) best = i;
      const bool speaks = ipv6 == main.ipv6 && address.instances.empty();
      bool has_own = speaks && address.sign == Sign::kWorker;
      for (const uint64_t instance : address.instances) {
        const auto [entry, added] = seen_in_ipv6.try_emplace(instance, ipv6);
        has_own = has_own || added;
        looks_like_one = looks_like_one || (!added && entry->second == ipv6);
      }
      looks_like_one = looks_like_one ||
                       absl::EqualsIgnoreCase(FirstLabel(address.worker_host), FirstLabel(name));
      with_own_workers += has_own ? 1 : 0;
      // Until the first answer, a failure may turn out to be none.
      const bool too_early = main.best == Sign::kAwaited && address.sign != Sign::kAwaited;
      choice.kept[i] = has_own || (speaks && !too_early);
    }
  }
  choice.one_machine = looks_like_one && with_own_workers <= 1;
  if (choice.one_machine) {
    choice.kept.assign(addresses.size(), false);
    choice.kept[best.value_or(0)] = true;
  }
  return choice;
}

}  // namespace profctl::client
