#include "server/profiler_methods.h"

#include "base/status_macros.h"
#include "base/text.h"
#include "server/service/capture_slot.h"
#include "server/service/held_capture.h"

namespace profctl::server {
namespace {

ProfileCall ToProfileCall(Call& call) {
  return {.write = [&call](const v1::ProfileResponse& reply) { return Answer(call, reply).ok(); },
          .cancelled = [&call] { return call.cancelled(); },
          .cancel = [&call] { call.Cancel(); }};
}

}  // namespace

void AddProfilerMethods(const ProfilerService& service, Siblings& siblings, const Secrets& secrets,
                        std::vector<Method>& methods) {
  const auto status = [&](const v1::StatusRequest& request, Call& call) {
    v1::StatusResponse response = service.Status(request);
    response.set_reload_error(ToValidUtf8(secrets.reload_error()));
    for (const Sibling& sibling : siblings.List()) {
      v1::Sibling& listed = *response.add_siblings();
      listed.set_port(sibling.port);
      listed.set_same_job(sibling.same_job);
    }
    return Answer(call, response);
  };
  const auto clock = [&](const v1::ClockRequest&, Call& call) {
    return Answer(call, service.Clock());
  };
  const auto profile = [&](const v1::ProfileRequest& request, Call& call) {
    return service.Profile(request, ToProfileCall(call));
  };
  const auto snapshot = [&](const v1::SnapshotRequest& request, Call& call) {
    return service.Snapshot(request, ToProfileCall(call));
  };
  const auto stop = [&](const v1::StopRequest& request, Call& call) {
    return Answer(call, service.Stop(request));
  };
  const auto stop_at_once = [](std::string_view bytes) {
    v1::StopRequest request;
    if (!request.ParseFromString(bytes)) return;
    CaptureSlot::Get().Stop(request.capture_id(), agent::Consumer::Ending::kStopped);
  };
  const auto shorten = [](const v1::ShortenRequest& request, Call& call) {
    CaptureSlot::Get().Shorten(request.capture_id(), request.end_ns());
    return Answer(call, v1::ShortenResponse());
  };
  const auto start = [&](const v1::StartRequest& request, Call& call) {
    v1::StartResponse response;
    RETURN_IF_ERROR(StartHeldCapture(
        service.recorder(), request, [&call] { return call.cancelled(); }, response));
    return Answer(call, response);
  };
  const auto dump = [](const v1::DumpRequest&, Call& call) {
    return DumpHeldCapture(ToProfileCall(call));
  };
  using enum Method::Kind;
  methods.insert(
      methods.end(),
      {{"/profctl.v1.Profiler/Status", kUnary, Parsing<v1::StatusRequest>(status)},
       {"/profctl.v1.Profiler/Clock", kEachRequest, Parsing<v1::ClockRequest>(clock)},
       {"/profctl.v1.Profiler/Profile", kBlocking, Parsing<v1::ProfileRequest>(profile)},
       {"/profctl.v1.Profiler/Snapshot", kBlocking, Parsing<v1::SnapshotRequest>(snapshot)},
       {.path = "/profctl.v1.Profiler/Stop",
        .kind = kBlocking,
        .handle = Parsing<v1::StopRequest>(stop),
        .if_no_thread = stop_at_once},
       {"/profctl.v1.Profiler/Shorten", kUnary, Parsing<v1::ShortenRequest>(shorten)},
       {"/profctl.v1.Profiler/Start", kBlocking, Parsing<v1::StartRequest>(start)},
       {"/profctl.v1.Profiler/Dump", kBlocking, Parsing<v1::DumpRequest>(dump)}});
}

}  // namespace profctl::server
