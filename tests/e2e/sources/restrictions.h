// What a container or a service manager may do to a job, done by the test's program to itself.

#ifndef PROFCTL_TESTS_E2E_SOURCES_RESTRICTIONS_H_
#define PROFCTL_TESTS_E2E_SOURCES_RESTRICTIONS_H_

#include <string_view>

namespace profctl::testing {

// Call it before any thread starts. Throws if it fails.
//
//   refuse      perf_event_open returns EPERM
//   harmless    a filter that forbids nothing that the agent uses
//   kill        perf_event_open and process_vm_readv kill the process
//   nobody      gives up root, if it has it
//   no_memlock  RLIMIT_MEMLOCK is 0
//   few_files   RLIMIT_NOFILE is 64
void Restrict(std::string_view how);

}  // namespace profctl::testing

#endif  // PROFCTL_TESTS_E2E_SOURCES_RESTRICTIONS_H_
