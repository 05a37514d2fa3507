// A capture's options, as workers and the file are told them.

#ifndef PROFCTL_CLIENT_CAPTURE_REQUEST_H_
#define PROFCTL_CLIENT_CAPTURE_REQUEST_H_

#include "absl/status/status.h"
#include "client/capture/capture_options.h"
#include "profctl/v1/capture_file.pb.h"
#include "profctl/v1/profiler.pb.h"

namespace profctl::client {

// Fails with InvalidArgument.
absl::Status CheckOptions(const CaptureOptions& options);

v1::ProfileRequest MakeRequest(const CaptureOptions& options);

v1::FileHeader MakeHeader(const CaptureOptions& options);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_CAPTURE_REQUEST_H_
