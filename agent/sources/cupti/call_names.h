// The names of runtime and driver calls, and which of them are left out.

#ifndef PROFCTL_AGENT_SOURCES_CUPTI_CALL_NAMES_H_
#define PROFCTL_AGENT_SOURCES_CUPTI_CALL_NAMES_H_

#include <cstdint>
#include <string_view>

#include "agent/sources/cupti/library.h"

namespace profctl::agent::gpu {

// Without the last version that CUPTI appends. Empty if it has none. Valid for good.
std::string_view CallName(const Library& library, CUpti_CallbackDomain domain, uint32_t id);

// Whether it only asks or selects something, and is made so often that it would bury the rest.
bool IsNoisyCall(std::string_view name);

}  // namespace profctl::agent::gpu

#endif  // PROFCTL_AGENT_SOURCES_CUPTI_CALL_NAMES_H_
