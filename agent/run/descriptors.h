// Guards for an agent in a program that does not know of it, and so takes every descriptor for its
// own.

#ifndef PROFCTL_AGENT_RUN_DESCRIPTORS_H_
#define PROFCTL_AGENT_RUN_DESCRIPTORS_H_

#include <sys/types.h>

#include <vector>

namespace profctl::profile {

// For a scope, keeps new descriptors from the low numbers, which a program may take with dup2, or
// expect to find closed.
class LowDescriptorsHeld {
 public:
  LowDescriptorsHeld();
  LowDescriptorsHeld(const LowDescriptorsHeld&) = delete;
  LowDescriptorsHeld& operator=(const LowDescriptorsHeld&) = delete;
  ~LowDescriptorsHeld();

 private:
  std::vector<int> held_;
};

// A descriptor that does nothing, and so tells whether the program has closed all that it does not
// know, as a daemon does. Not thread-safe.
class Tripwire {
 public:
  void Set();
  bool Tripped() const;

 private:
  int fd_ = -1;
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

}  // namespace profctl::profile

#endif  // PROFCTL_AGENT_RUN_DESCRIPTORS_H_
