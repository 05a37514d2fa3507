// A job that seems to hang may only be saving or evaluating. Its earlier step times and its stacks
// tell, as they do in a snapshot.

#ifndef PROFCTL_CLIENT_STEPS_SECOND_LOOK_H_
#define PROFCTL_CLIENT_STEPS_SECOND_LOOK_H_

#include <span>

#include "analysis/verdict.h"
#include "client/steps/answers.h"

namespace profctl::client {

// The threads of the hangs' culprits. `answers` are those that the verdict is on. A worker that
// fails is left out.
ThreadRecords FetchThreads(const analysis::Verdict& verdict, std::span<const Contact> answers,
                           const Targets& targets);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_STEPS_SECOND_LOOK_H_
