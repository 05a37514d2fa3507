// The recorder's side of a framework's hooks, such as PyTorch's: it tells them what to switch on,
// and tells captures what they lack. Thread-safe.

#ifndef PROFCTL_AGENT_CONSUMERS_FRAMEWORK_H_
#define PROFCTL_AGENT_CONSUMERS_FRAMEWORK_H_

#include <cstdint>
#include <vector>

#include "agent/consumers/consumer.h"

namespace profctl::agent {

// Publishes the wanted categories. If any are new, waits briefly for the hooks to apply them.
void AskFrameworkFor(uint32_t categories);

// Appends the framework's status to `reports`, or nothing if the process has no framework. It is
// called as a window opens, which is how hooks that came on late are noticed.
void ReportFramework(uint32_t categories, std::vector<SourceReport>& reports);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_CONSUMERS_FRAMEWORK_H_
