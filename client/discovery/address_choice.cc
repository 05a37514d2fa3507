#include "client/discovery/address_choice.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"

namespace profctl::client {
namespace {

using Result = AddressState::Result;

bool IsIpv6(const AddressState& address) { return absl::StrContains(address.ip, ':'); }

std::string_view FirstLabel(std::string_view name) { return name.substr(0, name.find('.')); }

struct Family {
  bool ipv6 = false;
  Result best = Result::kUnreachable;
  size_t size = 0;

  auto Score() const { return std::tuple(best, best == Result::kWorker ? size : 0, !ipv6); }
};

// A dual-stack host has an address in each family, so only the failures of one family are reported.
Family MainFamily(std::span<const AddressState> addresses) {
  Family four;
  Family six{.ipv6 = true};
  for (const AddressState& address : addresses) {
    Family& family = IsIpv6(address) ? six : four;
    family.best = std::max(family.best, address.result);
    ++family.size;
  }
  return four.size == 0 || six.Score() > four.Score() ? six : four;
}

}  // namespace

void AddressState::AddPending() { result = std::max(result, Result::kPending); }

void AddressState::AddFailure(trace::WorkerStatus status) {
  if (status == trace::WorkerStatus::kUnreachable) return;
  // A port that wants a token is a worker.
  result = std::max(
      result, status == trace::WorkerStatus::kUnauthenticated ? Result::kWorker : Result::kFailed);
}

void AddressState::AddWorker(uint64_t instance_id, std::string_view host) {
  result = Result::kWorker;
  instances.push_back(instance_id);
  worker_host = host;
}

AddressChoice ChooseAddresses(std::string_view name, std::span<const AddressState> addresses) {
  const Family main = MainFamily(addresses);
  AddressChoice choice{.kept = std::vector<bool>(addresses.size()),
                       .has_worker = main.best == Result::kWorker};
  absl::flat_hash_map<uint64_t, bool> seen_in_ipv6;
  std::optional<size_t> best;
  size_t with_own_workers = 0;
  bool looks_like_one = main.size == 1;
  for (const bool ipv6 : {main.ipv6, !main.ipv6}) {
    for (size_t i = 0; i < addresses.size(); ++i) {
      const AddressState& address = addresses[i];
      if (IsIpv6(address) != ipv6) continue;
      if (!best && address.result == main.best) best = i;
      const bool reports_failure = ipv6 == main.ipv6 && address.instances.empty();
      bool has_own = reports_failure && address.result == Result::kWorker;
      for (const uint64_t instance : address.instances) {
        const auto [entry, added] = seen_in_ipv6.try_emplace(instance, ipv6);
        has_own = has_own || added;
        looks_like_one = looks_like_one || (!added && entry->second == ipv6);
      }
      looks_like_one = looks_like_one ||
                       absl::EqualsIgnoreCase(FirstLabel(address.worker_host), FirstLabel(name));
      with_own_workers += has_own ? 1 : 0;
      // A failure is not reported while another address of the same machine may yet answer.
      const bool too_early = main.best == Result::kPending && address.result != Result::kPending;
      choice.kept[i] = has_own || (reports_failure && !too_early);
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
