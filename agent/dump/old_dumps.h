// Bounds a folder of dumps. docs/guides/hang.md has the rules. Any number of processes may do so at
// once without a lock, since they choose the same files and never the latest.

#ifndef PROFCTL_AGENT_DUMP_OLD_DUMPS_H_
#define PROFCTL_AGENT_DUMP_OLD_DUMPS_H_

#include <string>

namespace profctl::agent {

// What cannot be read or removed stays.
void RemoveOldDumps(const std::string& folder);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_DUMP_OLD_DUMPS_H_
