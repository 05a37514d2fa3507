// The names of runtime and driver calls, and which of them are left out.

#ifndef PROFCTL_AGENT_SOURCES_CUPTI_CALL_NAMES_H_
#define PROFCTL_AGENT_SOURCES_CUPTI_CALL_NAMES_H_

#include <cstdint>
#include <string_view>

#include "agent/sources/cupti/library.h"

namespace profctl::agent::cupti {

// Returns the call's name without the version suffix that CUPTI appends, or an empty one if it has
// no name. The result stays valid for ever.
std::string_view CallName(const Library& library, CUpti_CallbackDomain domain, uint32_t id);

// Whether the call only queries or selects something, and is so frequent that it would bury the
// rest.
bool IsNoisyCall(std::string_view name);

}  // namespace profctl::agent::cupti

#endif  // PROFCTL_AGENT_SOURCES_CUPTI_CALL_NAMES_H_
