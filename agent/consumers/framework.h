// The recorder's side of a framework's hooks, such as PyTorch's: it tells them what to switch on,
// and tells captures what they lack. Thread-safe.

#ifndef PROFCTL_AGENT_CONSUMERS_FRAMEWORK_H_
#define PROFCTL_AGENT_CONSUMERS_FRAMEWORK_H_

#include <cstdint>
#include <vector>

#include "agent/consumers/consumer.h"

namespace profctl::agent {

// Waits a moment for the hooks to follow, if `categories` holds more than before.
void AskFrameworkFor(uint32_t categories);

// Adds nothing in a process that has no framework. A window calls it as it opens, which is how late
// hooks are noticed.
void ReportFramework(uint32_t categories, std::vector<SourceReport>& reports);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_CONSUMERS_FRAMEWORK_H_
