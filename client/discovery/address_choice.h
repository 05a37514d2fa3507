// Decides which of a name's addresses count. A headless service has one for each pod, and a silent
// one is a loss. One machine may have several too, of which its workers use one.

#ifndef PROFCTL_CLIENT_DISCOVERY_ADDRESS_CHOICE_H_
#define PROFCTL_CLIENT_DISCOVERY_ADDRESS_CHOICE_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "trace/model/capture_info.h"

namespace profctl::client {

// The results so far of asking one address.
struct AddressState {
  // Ordered from the least informative to the most.
  enum class Result : uint8_t { kUnreachable, kFailed, kPending, kWorker };

  void AddPending();
  void AddFailure(trace::WorkerStatus status);
  void AddWorker(uint64_t instance_id, std::string_view host);

  std::string_view ip;
  Result result = Result::kUnreachable;
  std::vector<uint64_t> instances;
  std::string_view worker_host;
};

struct AddressChoice {
  std::vector<bool> kept;
  // The addresses are all one machine's. Only one is kept then, and it is shown under the name.
  bool one_machine = false;
  bool has_worker = false;
};

// `addresses` must not be empty.
AddressChoice ChooseAddresses(std::string_view name, std::span<const AddressState> addresses);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_ADDRESS_CHOICE_H_
