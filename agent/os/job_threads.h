// Finds the job's threads as they come and go, and leaves out the agent's own. The work of one
// update is bounded, so thousands of threads are reported over several, the busiest first.
//
//   const JobThreads::Changes changes = threads.Update(pass.recording_tids);
//
// Not thread-safe.

#ifndef PROFCTL_AGENT_OS_JOB_THREADS_H_
#define PROFCTL_AGENT_OS_JOB_THREADS_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/hash_table.h"

namespace profctl::agent {

struct ThreadStatus {
  bool runnable = false;
  uint64_t blocked_signals = 0;  // Bit 0 is signal 1.
  bool has_agent_name = false;
  char state = 0;  // The state letter from /proc, such as R or S.
  std::string name;
  uint64_t preemptions = 0;

  // Whether the thread is the agent's, or is just being created by one of the agent's.
  bool IsAgents() const;
};

// These two return nothing for a thread that has ended, or belongs to another process.
std::optional<ThreadStatus> ReadThreadStatus(uint32_t tid);
std::optional<int64_t> ReadThreadCpuNs(uint32_t tid);

// Every thread of the process, the agent's too. Empty if they cannot be listed just now.
std::vector<uint32_t> ListThreads();
// The same for every process that this one can see.
std::vector<uint32_t> ListProcesses();

class JobThreads {
 public:
  struct Arrival {
    uint32_t tid;
    bool is_new;  // It began after the first update.
  };
  struct Changes {
    std::vector<Arrival> arrived;
    std::vector<uint32_t> ended;
  };

  // `known` lists threads that are known to be the job's, and are reported at once. Without
  // `want_others` only those are reported, which saves most of the work.
  Changes Update(std::span<const uint32_t> known, bool want_others = true);

 private:
  struct Thread {
    uint64_t listing = 0;  // The number of the last listing that included it.
    bool is_new = false;
    bool reported = false;
    uint8_t looks = 0;
  };

  bool ListingIsDue() const;
  void List(Changes& changes);
  void Examine(size_t count, Changes& changes);

  HashMap<uint32_t, Thread> threads_;
  std::deque<uint32_t> unexamined_;
  uint64_t listings_ = 0;
  size_t listed_count_ = 0;
  int64_t listed_ns_ = 0;
  int64_t listing_cost_ns_ = 0;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_OS_JOB_THREADS_H_
