// Accounts for the CPU time of threads that ended before they could be sampled, or between two
// samples. The process's clock has it, and no live thread's does. It becomes samples of the process
// as a whole, with the stacks that such threads were seen in and kEndedThreadsFrame around them.

#ifndef PROFCTL_AGENT_SOURCES_SAMPLER_ENDED_THREADS_H_
#define PROFCTL_AGENT_SOURCES_SAMPLER_ENDED_THREADS_H_

#include <cstdint>
#include <memory>
#include <string_view>

#include "agent/sources/source.h"

namespace profctl::agent {

inline constexpr std::string_view kEndedThreadsFrame = "[short-lived threads]";

std::unique_ptr<Source> WithEndedThreads(std::unique_ptr<Source> sampler, int64_t period_ns);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_SAMPLER_ENDED_THREADS_H_
