// Workers' answers with step summaries, as a capture that has no events.

#ifndef PROFCTL_CLIENT_STEPS_ANSWERS_H_
#define PROFCTL_CLIENT_STEPS_ANSWERS_H_

#include <cstdint>
#include <map>
#include <span>

#include "absl/status/status.h"
#include "client/discovery/contact.h"
#include "client/transport/targets.h"
#include "profctl/v1/capture_file.pb.h"
#include "trace/file/capture_writer.h"
#include "trace/model/capture_info.h"

namespace profctl::client {

// How many steps a verdict is on, unless the user says.
inline constexpr uint32_t kDefaultSummarySteps = 100;

// By instance. Each has only threads.
using ThreadRecords = std::map<uint64_t, v1::WorkerRecord>;

// Asks for the steps that had ended by `until_ns`, so that all workers give the same ones.
v1::StatusRequest MakeSummaryRequest(uint32_t steps, int64_t until_ns, const Targets& targets);

// Moves the summaries out of the answers. Its workers are in the order of `answers`.
trace::CaptureInfo DescribeAnswers(std::span<Contact> answers, const Targets& targets,
                                   const ThreadRecords& threads = {});

// `info` is from those answers, and may have gained histories since.
absl::Status WriteAnswers(std::span<const Contact> answers, const ThreadRecords& threads,
                          const trace::CaptureInfo& info, trace::CaptureWriter& writer);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_STEPS_ANSWERS_H_
