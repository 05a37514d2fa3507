#include "server/service/held_capture.h"

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "base/mutex.h"
#include "base/status_macros.h"
#include "server/service/request.h"
#include "server/service/responses.h"

namespace profctl::server {
namespace {

struct HeldCapture {
  std::unique_ptr<CaptureSlot::Lease> lease;
  v1::CaptureStarted started;
  // The chunks are taken from the consumer once and kept, so that a failed dump can be retried.
  std::once_flag taken;
  std::vector<std::shared_ptr<const trace::Chunk>> chunks;
};

constinit Mutex mutex;

std::shared_ptr<HeldCapture>& Held() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
  static absl::NoDestructor<std::shared_ptr<HeldCapture>> held;
  return *held;
}

std::shared_ptr<HeldCapture> Current() {
  const MutexLock lock(mutex);
  return Held();
}

}  // namespace

absl::Status StartHeldCapture(agent::Recorder& recorder, const v1::StartRequest& request,
                              const std::function<bool()>& cancelled, v1::StartResponse& response) {
  ASSIGN_OR_RETURN(agent::ConsumerOptions options,
                   ReadRequest(request.profile(), recorder.clock().NowNs()));
  options.held = true;
  ASSIGN_OR_RETURN(auto lease, CaptureSlot::Get().Claim(recorder, options, nullptr));
  ASSIGN_OR_RETURN(v1::CaptureStarted started,
                   AwaitStart(recorder.clock(), *lease, request.profile(), cancelled));
  *response.mutable_started() = started;
  *started.mutable_earlier_pings() = request.pings();
  auto capture = std::make_shared<HeldCapture>(std::move(lease), std::move(started));
  const MutexLock lock(mutex);
  // A client that has died would never learn that the worker records, and is busy meanwhile.
  if (cancelled()) return absl::CancelledError();
  response.set_replaced(std::exchange(Held(), std::move(capture)) != nullptr);
  return absl::OkStatus();
}

bool HoldsCapture() { return Current() != nullptr; }

absl::Status DumpHeldCapture(const ProfileCall& call) {
  const std::shared_ptr<HeldCapture> capture = Current();
  if (capture == nullptr)
    return absl::NotFoundError("no capture was started, or it has been dumped");
  std::call_once(capture->taken, [&capture] {
    agent::Consumer& consumer = capture->lease->consumer();
    consumer.Stop();
    while (auto chunk = consumer.Next()) capture->chunks.push_back(std::move(chunk));
  });
  Responses responses(*capture->lease, call);
  absl::Status status = responses.SendStart(capture->started);
  for (const auto& chunk : capture->chunks) {
    if (status.ok()) status = responses.SendChunk(*chunk);
  }
  if (status.ok()) status = responses.SendEnd();
  const MutexLock lock(mutex);
  if (status.ok() && Held() == capture) Held() = nullptr;
  return status;
}

}  // namespace profctl::server
