// Finds CUPTI at run time, and holds its functions.

#ifndef PROFCTL_AGENT_SOURCES_CUPTI_LIBRARY_H_
#define PROFCTL_AGENT_SOURCES_CUPTI_LIBRARY_H_

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_result.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace profctl::agent::gpu {

struct Library {
  // Names the call and its error, unless it succeeded.
  absl::Status Check(CUptiResult result, std::string_view call) const;

  uint32_t version = 0;
  decltype(cuptiGetResultString)* result_string = nullptr;
  decltype(cuptiSubscribe)* subscribe = nullptr;
  decltype(cuptiUnsubscribe)* unsubscribe = nullptr;
  decltype(cuptiGetCallbackName)* call_name = nullptr;
  decltype(cuptiGetThreadIdType)* get_thread_id_type = nullptr;
  decltype(cuptiSetThreadIdType)* set_thread_id_type = nullptr;
  decltype(cuptiGetTimestamp)* get_timestamp = nullptr;
  decltype(cuptiActivityRegisterTimestampCallback)* register_clock = nullptr;
  decltype(cuptiActivityRegisterCallbacks)* register_buffers = nullptr;
  decltype(cuptiActivityEnable)* enable = nullptr;
  decltype(cuptiActivityDisable)* disable = nullptr;
  decltype(cuptiActivityFlushAll)* flush = nullptr;
  decltype(cuptiActivityGetNextRecord)* next_record = nullptr;
  decltype(cuptiActivityGetNumDroppedRecords)* take_dropped = nullptr;
  // Older versions lack these.
  decltype(cuptiActivityEnableRuntimeApi)* enable_runtime_call = nullptr;
  decltype(cuptiActivityEnableDriverApi)* enable_driver_call = nullptr;
  decltype(cuptiActivityGetEnabledKinds)* enabled_kinds = nullptr;
};

// The copy that the process has, or else one of its CUDA's major version. It stays loaded, and
// later calls return the same. It takes the dynamic loader's lock. One thread at a time.
absl::StatusOr<const Library*> LoadLibrary();

}  // namespace profctl::agent::gpu

#endif  // PROFCTL_AGENT_SOURCES_CUPTI_LIBRARY_H_
