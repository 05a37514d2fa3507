// Takes workers that have been found through one capture: measures their clocks, starts them
// together, ends them together and finishes the file. It runs on the calling thread.

#ifndef PROFCTL_CLIENT_CAPTURE_COORDINATOR_H_
#define PROFCTL_CLIENT_CAPTURE_COORDINATOR_H_

#include <atomic>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/capture/capture_options.h"
#include "client/capture/outcome.h"
#include "client/capture/shared_folder.h"
#include "client/discovery/discovery.h"
#include "trace/file/capture_writer.h"

namespace profctl::client {

// What discovery found, by the kind of participant that each becomes.
struct Endpoints {
  std::vector<Contact> agents;  // Includes the addresses that failed.
  // TensorFlow's and JAX's own profiler servers, and where they may leave their files.
  std::vector<Contact> stock_servers;
  std::unique_ptr<SharedFolder> folder;
};

// `writer` has nothing written yet, and is null for Mode::kStart.
CaptureResult Coordinate(const CaptureOptions& options, const std::atomic<int>& interrupts,
                         EventLoop& loop, trace::CaptureWriter* writer, Endpoints endpoints,
                         absl::FunctionRef<void(const CaptureProgress&)> report);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_CAPTURE_COORDINATOR_H_
