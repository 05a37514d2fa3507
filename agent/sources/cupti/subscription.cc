#include "agent/sources/cupti/subscription.h"

#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agent/sources/cupti/call_names.h"
#include "base/system_clock.h"

namespace profctl::agent::cupti {
namespace {

// KIND_KERNEL would run kernels one at a time. Peer copies are MEMCPY2.
constexpr CUpti_ActivityKind kKinds[] = {
    CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_ACTIVITY_KIND_DRIVER,  CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    CUPTI_ACTIVITY_KIND_MEMCPY,  CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET,
    CUPTI_ACTIVITY_KIND_MARKER,
};

// 0 between captures. Relaxed: it is set before tracing is, and CUPTI's own locks publish it.
constinit std::atomic<int64_t> offset_ns = 0;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool clock_was_read = false;

// The timestamp callback. It cannot be unregistered, so between captures it returns CUPTI's
// default, the wall clock. In a capture it continues from there at the monotonic clock's rate:
// CUPTI interpolates the device's times between readings, and a jump would spoil that.
uint64_t ReadClock() {
  clock_was_read = true;
  const int64_t ahead_ns = offset_ns.load(std::memory_order_relaxed);
  return ahead_ns != 0 ? MonotonicNs() + ahead_ns : WallNs();
}

void IgnoreCallback(void* /*data*/, CUpti_CallbackDomain /*domain*/, CUpti_CallbackId /*id*/,
                    const void* /*details*/) {}

}  // namespace

absl::Status AnotherIsTracing() {
  return absl::FailedPreconditionError(
      "another profiler, such as torch.profiler, is tracing with CUPTI; try again after it");
}

// CUPTI's own is the wall clock, or under WSL the raw monotonic one.
bool Subscription::HasForeignClock() const {
  constexpr int64_t kSlackNs = 10'000'000'000;
  uint64_t now = 0;
  if (AsksOurClock() || library_.get_timestamp(&now) != CUPTI_SUCCESS) return false;
  return std::ranges::none_of(std::array{CLOCK_REALTIME, CLOCK_MONOTONIC_RAW}, [now](int clock) {
    return std::abs(static_cast<int64_t>(now - ReadClockNs(clock))) < kSlackNs;
  });
}

absl::Status Subscription::Claim(bool torch_is_idle) {
  CUpti_SubscriberHandle subscriber = nullptr;
  const CUptiResult result = library_.subscribe(&subscriber, IgnoreCallback, nullptr);
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
    return absl::FailedPreconditionError(
        "CUPTI has another subscriber, such as Nsight, cuda-gdb, JAX's or TensorFlow's profiler, "
        "or "
        "torch.profiler, which may stay subscribed once it has run; run the job without it");
  }
  if (absl::Status status = library_.Check(result, "cuptiSubscribe"); !status.ok()) {
    return absl::UnavailableError(absl::StrCat(
        status.message(), "; check that nvidia-smi shows a GPU there, and that CUPTI supports it"));
  }
  subscriber_ = subscriber;

  // torch.profiler may trace without subscribing.
  std::array<CUpti_ActivityKind, 128> kinds{};
  uint32_t room = kinds.size();
  uint32_t count = 0;
  if (library_.enabled_kinds != nullptr &&
      library_.enabled_kinds(nullptr, kinds.data(), &room, &count) == CUPTI_SUCCESS) {
    const bool is_tracing = std::ranges::count(kinds, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) > 0;
    return is_tracing ? AnotherIsTracing() : absl::OkStatus();
  }
  // Kineto sets a clock of its own when it starts, and leaves it set.
  if (!torch_is_idle && HasForeignClock()) {
    return absl::FailedPreconditionError(
        "another profiler has used CUPTI, and this CUPTI cannot say whether it still does; import "
        "profctl before torch.profiler first runs, or use CUDA 13.2 or later");
  }
  return absl::OkStatus();
}

absl::Status Subscription::Start(size_t buffer_bytes, bool torch_is_idle) {
  enabled_.reserve(std::size(kKinds));
  absl::Status status = Claim(torch_is_idle);
  const auto fails = [&](CUptiResult result, std::string_view call) {
    status = library_.Check(result, call);
    return !status.ok();
  };
  CUpti_ActivityThreadIdType thread_ids{};
  if (!status.ok() || fails(library_.get_thread_id_type(&thread_ids), "cuptiGetThreadIdType") ||
      fails(library_.set_thread_id_type(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM),
            "cuptiSetThreadIdType")) {
    return status;
  }
  earlier_thread_ids_ = thread_ids;
  clock_offset_ns_ = WallNs() - MonotonicNs();
  offset_ns.store(clock_offset_ns_, std::memory_order_relaxed);
  // Register the clock only if needed: each repeated registration gives later sessions one more
  // kernel with a wrong time.
  if ((!AsksOurClock() &&
       fails(library_.register_clock(ReadClock), "cuptiActivityRegisterTimestampCallback")) ||
      fails(buffers_.Register(library_), "cuptiActivityRegisterCallbacks")) {
    return status;
  }
  // Discard the records and the drop count that an earlier session left.
  size_t dropped = 0;
  library_.flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  library_.take_dropped(nullptr, 0, &dropped);
  buffers_.Open(buffer_bytes);
  for (const CUpti_ActivityKind kind : kKinds) {
    if (fails(library_.enable(kind),
              absl::StrCat("cuptiActivityEnable(", static_cast<int>(kind), ")"))) {
      return status;
    }
    enabled_.push_back(kind);
  }
  SilenceNoisyCalls();
  asked_our_clock_ = AsksOurClock();
  return absl::OkStatus();
}

// This only saves buffer space, since the parser leaves these calls out too. It is undone when
// anyone next enables the activity kind.
void Subscription::SilenceNoisyCalls() const {
  const auto silence = [this](CUpti_CallbackDomain domain, uint32_t count, auto* enable) {
    for (uint32_t id = 1; enable != nullptr && id < count; ++id) {
      if (IsNoisyCall(CallName(library_, domain, id))) enable(id, 0);
    }
  };
  silence(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_SIZE, library_.enable_runtime_call);
  silence(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_SIZE, library_.enable_driver_call);
}

// Whether CUPTI reads the agent's clock. A failed call proves nothing, so the answer from Start
// stands.
bool Subscription::AsksOurClock() const {
  clock_was_read = false;
  uint64_t unused = 0;
  return library_.get_timestamp(&unused) != CUPTI_SUCCESS ? asked_our_clock_ : clock_was_read;
}

// Kineto sets a clock of its own whenever it starts.
bool Subscription::TakenOver() {
  return taken_over_ = taken_over_ || (asked_our_clock_ && !AsksOurClock());
}

bool Subscription::Stop() {
  if (enabled_.empty()) return true;
  const bool taken_over = TakenOver();
  bool stopped = true;
  for (const CUpti_ActivityKind kind : std::exchange(enabled_, {})) {
    // The other profiler needs the remaining kinds, and disables them itself.
    if (taken_over && kind != CUPTI_ACTIVITY_KIND_MARKER && kind != CUPTI_ACTIVITY_KIND_MEMCPY2) {
      continue;
    }
    stopped &= library_.disable(kind) == CUPTI_SUCCESS;
  }
  if (!taken_over) stopped &= library_.flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) == CUPTI_SUCCESS;
  return stopped;
}

Subscription::~Subscription() {
  Stop();
  buffers_.Close();
  offset_ns.store(0, std::memory_order_relaxed);
  if (earlier_thread_ids_ && !taken_over_) library_.set_thread_id_type(*earlier_thread_ids_);
  if (subscriber_) library_.unsubscribe(*subscriber_);
}

}  // namespace profctl::agent::cupti
