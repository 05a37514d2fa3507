// What the agent is told by its caller and by the environment. The environment is read here only,
// once, on the caller's thread.

#ifndef PROFCTL_AGENT_WORKER_SETTINGS_H_
#define PROFCTL_AGENT_WORKER_SETTINGS_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "agent/worker/identity.h"
#include "profctl/c_api.h"
#include "rpc/tls_paths.h"

namespace profctl::agent {

struct Settings {
  std::string listen;
  std::string token;       // Empty where none is required.
  std::string token_file;  // The token's file, if it should be reread for changes.
  rpc::TlsPaths tls;
  bool insecure = false;
  size_t memory_bytes = 0;
  uint32_t flight_categories = 0;  // What the flight recorder keeps. 0 where it is off.
  std::string dump_dir;            // Empty for no dumps. It implies the flight recorder.
  bool step_summaries = true;
  std::string slurm_job;
  Identity given;     // What the caller set.
  Identity launcher;  // What the launcher's variables say.
};

// `options` may be null.
absl::StatusOr<Settings> ReadSettings(const profctl_options* options);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_WORKER_SETTINGS_H_
