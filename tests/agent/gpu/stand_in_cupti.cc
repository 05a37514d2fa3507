#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>
#include <cupti_version.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <ctime>
#include <utility>

#include "tests/agent/gpu/stand_in.h"

namespace profctl::testing {
namespace {

// Its destructor stands for CUPTI's, after which any call crashes. It sleeps to catch such a call.
struct Lifetime {
  ~Lifetime() {
    if (getpid() != pid) return;
    {
      const std::scoped_lock lock(StandIn::Get().mutex);
      StandIn::Get().destroyed = true;
    }
    usleep(150'000);
  }
  pid_t pid = getpid();
} lifetime;

// Runs `body` under the lock, unless the call is to hang or fail.
template <typename Body>
CUptiResult Call(const char* name, Body body) {
  StandIn& state = StandIn::Get();
  std::unique_lock lock(state.mutex);
  if (state.destroyed) std::abort();
  while (state.hang_in == name) {
    state.hanging = true;
    lock.unlock();
    usleep(1000);
    lock.lock();
  }
  state.hanging = false;
  if (const auto found = state.failures.find(name);
      found != state.failures.end() && found->second.after-- == 0) {
    return static_cast<CUptiResult>(found->second.code);
  }
  body(state);
  return CUPTI_SUCCESS;
}

}  // namespace

StandIn& StandIn::Get() {
  static auto* const kState = new StandIn;
  return *kState;
}

size_t StandIn::SizeOf(uint32_t kind) const {
  const bool is_13 = version >= 130000;
  switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return is_13 ? sizeof(CUpti_ActivityKernel11) : sizeof(CUpti_ActivityKernel9);
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return is_13 ? sizeof(CUpti_ActivityMemcpy6) : sizeof(CUpti_ActivityMemcpy5);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return sizeof(CUpti_ActivityMemcpyPtoP4);
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return sizeof(CUpti_ActivityMemset4);
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER:
      return sizeof(CUpti_ActivityAPI);
    case CUPTI_ACTIVITY_KIND_MARKER:
      return sizeof(CUpti_ActivityMarker2);
    default:
      return kind == kFutureKind ? 24 : 0;
  }
}

uint64_t StandIn::Now() const {
  if (clock != nullptr) return clock();
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return (now.tv_sec * 1'000'000'000) + now.tv_nsec;
}

void StandIn::GiveBack(Buffer& buffer) {
  const Buffer given = std::exchange(buffer, {});
  lent_bytes -= given.size;
  if (given.bytes != nullptr) complete(nullptr, 0, given.bytes, given.size, given.used);
}

}  // namespace profctl::testing

using profctl::testing::Call;
using profctl::testing::StandIn;

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

CUptiResult cuptiGetVersion(uint32_t* version) {
  return Call(__func__, [&](StandIn& state) { *version = state.version; });
}

CUptiResult cuptiGetResultString(CUptiResult /*result*/, const char** str) {
  return Call(__func__, [&](StandIn&) { *str = "CUPTI_ERROR_STAND_IN"; });
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc /*callback*/,
                           void* /*userdata*/) {
  bool taken = false;
  const CUptiResult result = Call(__func__, [&](StandIn& state) {
    taken = std::exchange(state.subscribed, true);
    *subscriber = reinterpret_cast<CUpti_SubscriberHandle>(&state);
  });
  return taken ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED : result;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*subscriber*/) {
  return Call(__func__, [](StandIn& state) { state.subscribed = false; });
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char** name) {
  *name = nullptr;
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
    if (cbid == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel) *name = "cuLaunchKernel";
  } else if (cbid == CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000) {
    *name = "cudaLaunchKernel_v7000";
  } else if (cbid == CUPTI_RUNTIME_TRACE_CBID_cudaGraphLaunch_v10000) {
    *name = "cudaGraphLaunch_v10000";
  } else if (cbid == CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020) {
    *name = "cudaGetDevice_v3020";
  }
  return *name != nullptr ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetThreadIdType(CUpti_ActivityThreadIdType* type) {
  return Call(__func__, [&](StandIn& state) { *type = state.thread_ids; });
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
  return Call(__func__, [&](StandIn& state) { state.thread_ids = type; });
}

CUptiResult cuptiGetTimestamp(uint64_t* timestamp) {
  return Call(__func__, [&](StandIn& state) { *timestamp = state.Now(); });
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc funcTimestamp) {
  return Call(__func__, [&](StandIn& state) { state.clock = funcTimestamp; });
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
                                           CUpti_BuffersCallbackCompleteFunc funcBufferCompleted) {
  return Call(__func__, [&](StandIn& state) {
    state.request = funcBufferRequested;
    state.complete = funcBufferCompleted;
  });
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  if (kind == CUPTI_ACTIVITY_KIND_KERNEL) std::abort();  // It would run kernels one at a time.
  return Call(__func__, [&](StandIn& state) { state.kinds.insert(kind); });
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  return Call(__func__, [&](StandIn& state) { state.kinds.erase(kind); });
}

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId cbid, uint8_t enable) {
  return Call(__func__, [&](StandIn& state) {
    if (enable == 0) state.silenced.insert(cbid);
  });
}

CUptiResult cuptiActivityGetEnabledKinds(CUpti_SubscriberHandle /*subscriber*/,
                                         CUpti_ActivityKind* buffer, uint32_t* /*bufferSize*/,
                                         uint32_t* enabledKindsCount) {
  return Call(__func__, [&](StandIn& state) {
    *enabledKindsCount = state.kinds.size();
    for (const uint32_t kind : state.kinds) *buffer++ = static_cast<CUpti_ActivityKind>(kind);
  });
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  return Call(__func__, [&](StandIn& state) {
    const bool forced = (flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) != 0;
    ++(forced ? state.forced_flushes : state.flushes);
    for (; !state.ready.empty(); state.ready.pop_front()) state.GiveBack(state.ready.front());
    for (; forced && !state.held.empty(); state.held.pop_front()) {
      state.GiveBack(state.held.front());
    }
    state.GiveBack(state.current);
  });
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t validBufferSizeBytes,
                                       CUpti_Activity** record) {
  const auto size_at = [](const uint8_t* at) {
    uint32_t kind = 0;
    std::memcpy(&kind, at, sizeof kind);
    return StandIn::Get().SizeOf(kind);
  };
  auto* at = reinterpret_cast<uint8_t*>(*record);
  at = at == nullptr ? buffer : at + size_at(at);
  if (at >= buffer + validBufferSizeBytes) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  if (size_at(at) == 0) return CUPTI_ERROR_INVALID_KIND;
  *record = reinterpret_cast<CUpti_Activity*>(at);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, uint32_t /*streamId*/,
                                              size_t* dropped) {
  return Call(__func__, [&](StandIn& state) { *dropped = std::exchange(state.dropped, 0); });
}

// The agent must never call this, since it needs the device synchronised first.
CUptiResult cuptiFinalize() { std::abort(); }
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
