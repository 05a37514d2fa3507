// Measures the CPU time of the children that workers fork without exec, which no profile covers.
// Such a child has no agent and may end with _exit, so it is watched from outside, through /proc.

#ifndef PROFCTL_CLIENT_RUN_FORKED_CHILDREN_H_
#define PROFCTL_CLIENT_RUN_FORKED_CHILDREN_H_

#include <cstdint>
#include <ios>
#include <string>
#include <vector>

#include "preload/handover.h"

namespace profctl::cli {

class ForkedChildren {
 public:
  // Each is a lower bound: it lacks what a child used after it was last polled.
  struct CpuTime {
    int64_t data_loaders_ns = 0;  // PyTorch's DataLoader workers.
    int64_t others_ns = 0;
  };

  explicit ForkedChildren(const std::string& run_folder);

  // Returns how soon it should be called again.
  int64_t Poll();

  CpuTime cpu_time() const;

 private:
  struct Child {
    preload::Fork fork;
    int64_t cpu_ns = 0;
    bool loads_data = false;
  };

  // Returns false once the child has ended or called exec.
  static bool Update(Child& child);
  static void Add(const Child& child, CpuTime& time);

  std::string path_;
  std::streamoff read_ = 0;
  int64_t fast_until_ns_ = 0;
  std::vector<Child> running_;
  CpuTime ended_;
};

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_RUN_FORKED_CHILDREN_H_
