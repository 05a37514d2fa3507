// Protects the agent's descriptors in a program that does not know of the agent, and so assumes
// that every descriptor is its own.

#ifndef PROFCTL_AGENT_RUN_DESCRIPTORS_H_
#define PROFCTL_AGENT_RUN_DESCRIPTORS_H_

#include <sys/types.h>

#include <vector>

namespace profctl::profile {

// Occupies the free low descriptors for a scope, so that new ones get high numbers. A program may
// take the low ones with dup2, or expect to find them closed.
class LowDescriptorsHeld {
 public:
  LowDescriptorsHeld();
  LowDescriptorsHeld(const LowDescriptorsHeld&) = delete;
  LowDescriptorsHeld& operator=(const LowDescriptorsHeld&) = delete;
  ~LowDescriptorsHeld();

 private:
  std::vector<int> held_;
};

// An unused descriptor, which shows whether the program has closed every descriptor that it does
// not know, as a daemon does. Not thread-safe.
class CanaryDescriptor {
 public:
  void Open();
  bool WasClosed() const;

 private:
  int fd_ = -1;
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

}  // namespace profctl::profile

#endif  // PROFCTL_AGENT_RUN_DESCRIPTORS_H_
