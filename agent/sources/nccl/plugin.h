// NCCL's profiler plugin. The agent exports ncclProfiler_v4 and ncclProfiler_v5, and NCCL calls
// them on the job's threads and on its own.

#ifndef PROFCTL_AGENT_SOURCES_NCCL_PLUGIN_H_
#define PROFCTL_AGENT_SOURCES_NCCL_PLUGIN_H_

namespace profctl::agent::nccl {

// Has NCCL load the plugin with its first communicator, unless the job has a plugin of its own.
// Only the first call acts, and it takes the dynamic loader's lock.
void InstallPlugin();

// Whether InstallPlugin found that the job names another plugin, or none.
bool JobChosePlugin();

}  // namespace profctl::agent::nccl

#endif  // PROFCTL_AGENT_SOURCES_NCCL_PLUGIN_H_
