// What capture, snapshot and dump share: they show their progress, write a file and summarise it.

#ifndef PROFCTL_CLIENT_CLI_CAPTURE_TO_FILE_H_
#define PROFCTL_CLIENT_CLI_CAPTURE_TO_FILE_H_

#include "client/capture/capture_options.h"
#include "client/capture/outcome.h"
#include "client/cli/output_path.h"
#include "client/cli/result_flags.h"
#include "client/cli/target_flags.h"

namespace profctl::cli {

// How far a snapshot looks back, unless --last says otherwise.
inline constexpr char kDefaultLast[] = "10";

client::CaptureResult CaptureWithProgress(const client::CaptureOptions& options);

// Completes `options` with the targets and the path, and runs the capture.
ExitCode CaptureToFile(client::CaptureOptions options, const TargetFlags& targets,
                       const OutputFlags& output, const ResultFlags& result);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_CAPTURE_TO_FILE_H_
