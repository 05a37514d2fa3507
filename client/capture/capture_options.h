// What a capture is asked to do.

#ifndef PROFCTL_CLIENT_CAPTURE_CAPTURE_OPTIONS_H_
#define PROFCTL_CLIENT_CAPTURE_CAPTURE_OPTIONS_H_

#include <cstdint>
#include <string>

#include "client/transport/targets.h"

namespace profctl::client {

// What to record. The fields are those of TraceOpts and ProfilerConfig.
struct Sources {
  bool step = true;
  bool kernel = true;
  bool extended = false;
  bool gpu = false;
  bool sample = false;
  bool shapes = false;
  bool memory = false;
  bool stack = false;
  bool flops = false;
  bool modules = false;
  uint32_t sample_hz = 0;  // 0 is the worker's default.
  bool all = false;        // Also records every other source that a worker has.
};

enum class Mode : uint8_t {
  kLive,   // Records into the file.
  kStart,  // Returns once the workers are recording, and writes no file. They hold the events.
  kDump,   // Fetches what they hold into the file. The sources and the duration are unused.
  // Fetches the last duration_ns from their flight recorders, and what their threads are doing.
  // The sources are unused.
  kSnapshot,
};

struct CaptureOptions {
  Targets targets;
  Sources sources;
  int64_t duration_ns = 0;
  // Keeps the first steps that are whole on every answering worker, within the duration.
  uint32_t num_steps = 0;
  uint32_t skip_steps = 0;  // So many pass before those, and are left out.
  std::string path;
  Mode mode = Mode::kLive;
  // For kSnapshot: a worker whose flight recorder is off makes the capture partial.
  bool needs_past = false;
  // For kLive: a folder that TensorFlow's own profiler servers see under the same path.
  std::string shared_dir;
  // What the earlier captures of a series take on the same disk. They share one budget.
  uint64_t earlier_bytes = 0;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_CAPTURE_CAPTURE_OPTIONS_H_
