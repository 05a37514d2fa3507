#ifndef PROFCTL_TESTS_E2E_HOSTILE_FILTER_H_
#define PROFCTL_TESTS_E2E_HOSTILE_FILTER_H_

#include <stdbool.h>

/* Installs a seccomp filter, on this thread or on all. `rule` is ACTION:CALL,CALL,... with the
 * numbers of a SECCOMP_RET_ value and of the system calls that get it. */
bool InstallFilter(const char* rule, bool all_threads);

#endif /* PROFCTL_TESTS_E2E_HOSTILE_FILTER_H_ */
