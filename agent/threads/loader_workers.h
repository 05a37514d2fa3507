// Reads the Python stacks of the processes that PyTorch's DataLoaders have started for this one,
// however they were started. It needs the right to trace them, which a parent usually has. Not
// thread-safe.

#ifndef PROFCTL_AGENT_THREADS_LOADER_WORKERS_H_
#define PROFCTL_AGENT_THREADS_LOADER_WORKERS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/unwind/frame_reader.h"

namespace profctl::agent {

// Whether a thread with these Python frames is waiting for such a worker's batch.
bool AwaitsLoaderWorker(std::string_view frames);

class LoaderWorkers {
 public:
  // Their process ids. It looks at each of the host's processes once, and from then on only at new
  // ones and at this one's descendants.
  std::vector<uint32_t> List();

  // The frames in which a listed worker fetches a batch, innermost first and with a separator after
  // each. Empty if it has no batch to fetch, or cannot be read.
  std::string ReadFetch(uint32_t pid, FrameLine line);

 private:
  struct Process {
    uint32_t parent = 0;
    // How far its interpreter's code is from this process's. Set once it is known as a worker.
    std::optional<uint64_t> shift;
  };

  bool IsDescendant(const Process& process) const;

  std::map<uint32_t, Process> processes_;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_THREADS_LOADER_WORKERS_H_
