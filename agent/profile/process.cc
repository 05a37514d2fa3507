#include "agent/profile/process.h"

#include <cerrno>

#include "absl/strings/str_cat.h"
#include "agent/worker/description.h"
#include "agent/worker/identity.h"
#include "agent/worker/settings.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "profctl/v1/capture_file.pb.h"

namespace profctl::profile {

absl::StatusOr<agent::Recorder*> StartRecorder() {
  ASSIGN_OR_RETURN(const agent::Settings settings, agent::ReadSettings(nullptr));
  absl::StatusOr<agent::Recorder*> recorder =
      agent::Recorder::Start({.memory_bytes = settings.memory_bytes});
  if (recorder.ok()) agent::UpdateIdentity({}, settings.launcher);
  return recorder;
}

void DescribeProcess(v1::WorkerRecord& record) {
  record.clear_worker();
  agent::DescribeWorker(*record.mutable_worker());
  if (!record.address().empty()) return;
  record.set_address(
      absl::StrCat(ToValidUtf8(program_invocation_short_name), "[", record.worker().pid(), "]"));
}

void DescribeProgress(const agent::Clock& clock, v1::WorkerRecord& record) {
  agent::DescribeProgress(clock, *record.mutable_progress());
}

}  // namespace profctl::profile
