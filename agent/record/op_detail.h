// Per-op detail and allocations: the part of the C interface that <profctl/op.h> wraps. A detail is
// an instant that names its span by depth, so the drain treats it like any other event.

#ifndef PROFCTL_AGENT_RECORD_OP_DETAIL_H_
#define PROFCTL_AGENT_RECORD_OP_DETAIL_H_

namespace profctl::agent {

// Resets every allocator's count of bytes in use. Call it only while memory is not being recorded.
void ResetAllocators();

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_RECORD_OP_DETAIL_H_
