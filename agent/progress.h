// The step and the collectives that this process entered last. They are kept whether or not
// anything records, so that ranks can be matched and a hang that began earlier is seen.
// Thread-safe; the job's threads never wait for a reader.

#ifndef PROFCTL_AGENT_PROGRESS_H_
#define PROFCTL_AGENT_PROGRESS_H_

#include <optional>
#include <vector>

#include "trace/capture_info.h"

namespace profctl::agent {

struct Progress {
  struct Entry {
    trace::Milestone milestone;
    int64_t exit_age_ns = 0;  // Where it is not inside.
  };

  std::optional<Entry> step;
  std::vector<Entry> collectives;  // The most recent first.
};

Progress ReadProgress();

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_PROGRESS_H_
