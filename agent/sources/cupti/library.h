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
#include "agent/sources/cupti/mapped_cuda.h"

namespace profctl::agent::cupti {

struct Library {
  // Converts `result` to a status, whose message names the call and the error.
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

// Returns the CUPTI that the process has loaded, or else loads one of the same major version as its
// CUDA. It stays loaded, and later calls return the same. This takes the dynamic loader's lock.
// Only one thread at a time may call it. `injected` is from FindInjectedCupti.
absl::StatusOr<const Library*> LoadLibrary(const MappedCuda& mapped, const std::string& injected);

}  // namespace profctl::agent::cupti

#endif  // PROFCTL_AGENT_SOURCES_CUPTI_LIBRARY_H_
