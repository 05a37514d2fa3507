#include "agent/threads/thread_states.h"

namespace profctl::agent {

ThreadStates ReadThreadStates(const InterruptedThread& /*interrupted*/) {
  return {.source = {"stacks", "none", "not written yet"}};
}

}  // namespace profctl::agent
