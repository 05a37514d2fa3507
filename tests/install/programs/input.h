/* How a test tells a program to stop: it closes the program's standard input. */

#ifndef PROFCTL_TESTS_INSTALL_PROGRAMS_INPUT_H_
#define PROFCTL_TESTS_INSTALL_PROGRAMS_INPUT_H_

#include <poll.h>

/* Takes a millisecond, which paces the caller's loop. */
static inline int InputIsOpen(void) {
  struct pollfd input = {0, POLLIN, 0};
  return poll(&input, 1, 1) <= 0;
}

#endif /* PROFCTL_TESTS_INSTALL_PROGRAMS_INPUT_H_ */
