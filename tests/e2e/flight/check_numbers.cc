// Prints how many numbered spans a snapshot of workers on this host has, how many are repeated, and
// how many gaps there are inside the workers' whole windows.

#include <iostream>
#include <vector>

#include "tests/agent/numbered.h"
#include "trace/file/capture_reader.h"

int main(int argc, char** argv) {
  using profctl::testing::NumberCheck;
  absl::StatusOr<profctl::trace::CaptureReader> reader =
      profctl::trace::CaptureReader::Open(argc == 2 ? argv[1] : "");
  if (!reader.ok()) return 1;
  // The workers put the wall clock in their spans.
  std::vector<NumberCheck> checks;
  checks.reserve(reader->info().workers.size());
  for (const profctl::trace::WorkerInfo& worker : reader->info().workers) {
    checks.emplace_back(reader->info().start_wall_ns + worker.whole_from_ns +
                        worker.clock.error_ns);
  }
  const absl::Status read = reader->Read({}, [&](const profctl::trace::EventBatch& batch) {
    checks[batch.worker].Add(batch);
    return absl::OkStatus();
  });
  for (const NumberCheck& check : checks) {
    std::cout << check.spans() << ' ' << check.repeated() << ' ' << check.gaps() << '\n';
  }
  return read.ok() ? 0 : 1;
}
