// Reads the messages of protos/ into the plain types that the rest of the program uses.

#ifndef PROFCTL_TRACE_FILE_MESSAGES_H_
#define PROFCTL_TRACE_FILE_MESSAGES_H_

#include <cstdint>

#include "trace/clock/clock_model.h"
#include "trace/model/capture_info.h"

namespace profctl::v1 {
class Group;
class Ping;
class ProfilerConfig;
class Progress;
class RankRange;
class TraceOpts;
class Worker;
class WorkerRecord;
}  // namespace profctl::v1

namespace profctl::trace {

// The longest capture, in seconds.
inline constexpr double kMaxDurationSeconds = 24 * 3600;

inline constexpr uint32_t kMaxSampleHz = 1000;

// The mask of categories that a request asks for.
uint32_t CategoriesOf(const v1::TraceOpts& opts, const v1::ProfilerConfig& config,
                      bool all_available);

Ping ToPing(const v1::Ping& message);
void ToMessage(const Ping& ping, v1::Ping& message);
void ToMessage(const RankRange& ranks, v1::RankRange& message);
void ToMessage(const RankList& ranks, v1::Group& group);

// Fills in who the worker is and how far it has come.
void Describe(const v1::Worker& worker, const v1::Progress& progress, WorkerInfo& info);

// Fills in all but the window and the clock, which need the worker's pings.
WorkerInfo Describe(const v1::WorkerRecord& record);

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_FILE_MESSAGES_H_
