// Runs one capture for TensorFlow's Profile call, and packs it into the reply.
//
// While the window is open the chunks are only held. Afterwards the threads' buffers are free, and
// the reply takes their share of the cap. Thread-safe.

#ifndef PROFCTL_SERVER_TENSORFLOW_XSPACE_CAPTURE_H_
#define PROFCTL_SERVER_TENSORFLOW_XSPACE_CAPTURE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "agent/consumers/recorder.h"
#include "agent/worker/settings.h"
#include "base/mutex.h"
#include "server/grpc/method.h"

namespace profctl::v1 {
class TfProfileRequest;
}  // namespace profctl::v1

namespace profctl::server {

class XSpaceCaptures {
 public:
  XSpaceCaptures(agent::Recorder& recorder, const agent::Settings& settings);

  absl::Status Run(const v1::TfProfileRequest& request, Call& call) ABSL_LOCKS_EXCLUDED(mutex_);

  // Ends the capture that is running under this id, if one is. Its reply has what it recorded.
  void Terminate(std::string_view session_id) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  agent::Recorder& recorder_;
  const size_t cap_bytes_;
  const bool flight_recorder_;
  Mutex mutex_;
  std::string session_id_ ABSL_GUARDED_BY(mutex_);  // The ids of the latest capture.
  uint64_t capture_id_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_TENSORFLOW_XSPACE_CAPTURE_H_
