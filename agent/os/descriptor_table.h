// Gives a thread a descriptor table of its own. Threads normally share one, where a job that closes
// descriptors it did not open, as a daemon does, soon has a file of its own under the agent's
// number. No check can be made in time to prevent a write to that file. In a separate table the
// numbers never meet, a forked child inherits nothing of the agent's, and `ulimit -n` counts the
// two apart.

#ifndef PROFCTL_AGENT_OS_DESCRIPTOR_TABLE_H_
#define PROFCTL_AGENT_OS_DESCRIPTOR_TABLE_H_

#include "absl/functional/function_ref.h"

namespace profctl::agent {

// False under ThreadSanitizer, which follows descriptors by their numbers and would report races.
// The process's first call must be on one of the job's threads.
bool MayLeaveJobsTable();

// Runs `create`, which starts a thread that then calls LeaveJobsTable with `has_copy`. Both return
// 0 or an error number, and neither allocates. With `has_copy`, the thread must then call
// ResumeCredentialChanges.
int CreateForOwnTable(absl::FunctionRef<void()> create, bool& has_copy);
int LeaveJobsTable(bool has_copy);

// Whether the calling thread's table is the agent's. Each such thread notes that at its start.
bool HasOwnTable();
void NoteOwnTable();

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_OS_DESCRIPTOR_TABLE_H_
