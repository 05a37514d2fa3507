// Which of CUDA's libraries the process has. It reads /proc, and so never waits for the dynamic
// loader's lock. Thread-safe.

#ifndef PROFCTL_AGENT_SOURCES_CUPTI_MAPPED_CUDA_H_
#define PROFCTL_AGENT_SOURCES_CUPTI_MAPPED_CUDA_H_

#include <string>

namespace profctl::agent::cupti {

// Paths are empty for what is not loaded.
struct MappedCuda {
  std::string driver;
  std::string cupti;
  std::string toolkit;  // The runtime or, where that is linked statically, another such library.
  int major = 0;        // The toolkit's version, or 0.
};

MappedCuda FindMappedCuda();

// Returns the CUPTI that NVTX will load, if any. Two copies in a process would not share their
// records. This reads the environment as it was at launch, because the job may be changing it.
std::string FindInjectedCupti();

}  // namespace profctl::agent::cupti

#endif  // PROFCTL_AGENT_SOURCES_CUPTI_MAPPED_CUDA_H_
