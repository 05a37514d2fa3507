/* The ways in which the program ends. Its standard output shows which handlers ran, and whether the
 * buffer was flushed. */

#include <alloca.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/e2e/hostile/host.h"

/* NOLINTBEGIN(concurrency-mt-unsafe,bugprone-signal-handler): as many programs do. */

enum { kPageBytes = 4096 };

static pthread_t main_thread;

static int Code(void) { return (int)Number("code"); }

static void AwaitSignal(void) {
  board->stage = kAwaitingSignal;
  for (;;) pause();
}

static void AtExit(void) {
  if (getpid() != board->pid) return;
  volatile char* const frame = alloca(1 + Number("atexit_stack"));
  for (long at = Number("atexit_stack"); at >= 0; at -= kPageBytes) frame[at] = 0;
  puts("atexit ran");
  if (Is("exit", "signal_in_atexit")) AwaitSignal();
}

static void AtQuickExit(void) { Observe("at_quick_exit ran"); }

void PrepareExit(void) {
  static char buffer[BUFSIZ];
  setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
  main_thread = pthread_self();
  Check(atexit(AtExit) == 0 && at_quick_exit(AtQuickExit) == 0, "atexit");
}

static void* Exit(void* unused) {
  exit(Code());
  return unused;
}

static void ExitInHandler(int number) {
  (void)number;
  exit(Code());
}

static void* OutliveMain(void* unused) {
  pthread_join(main_thread, NULL);
  usleep(Number("linger_us"));
  puts("a thread outlived main");
  if (Is("exit", "signal_after_main")) AwaitSignal();
  return unused;
}

static void Start(void* (*body)(void*)) {
  pthread_t thread;
  /* A thread that has been joined counts against the limit for a moment longer. */
  while (StartThread(&thread, body, kStackSize) == EAGAIN) usleep(1000);
}

static void WriteToClosedPipe(void) {
  int ends[2];
  Check(pipe(ends) == 0 && close(ends[0]) == 0 && write(ends[1], "", 1) == 1, "write");
}

static void GoOnInChild(void) {
  pid_t child = 0;
  while ((child = fork()) < 0) usleep(1000);
  if (child > 0) _exit(Code());
  puts("the child went on");
}

int Leave(void) {
  puts("buffered");
  if (Is("exit", "_exit")) _exit(Code());
  if (Is("exit", "quick_exit")) quick_exit(Code());
  if (Is("exit", "exit_system_call")) syscall(SYS_exit, Code());
  if (Is("exit", "abort")) abort();
  if (Is("exit", "fault")) __builtin_trap();
  if (Is("exit", "broken_pipe")) WriteToClosedPipe();
  if (Is("exit", "daemon")) GoOnInChild();
  if (Is("exit", "signal")) AwaitSignal();
  if (Is("exit", "exec")) execle("/bin/ls", "ls", "/proc/self/fd", NULL, (char*[]){NULL});
  if (Is("exit", "exit_in_handler")) {
    signal(SIGTERM, ExitInHandler);
    AwaitSignal();
  }
  if (Is("exit", "exit_on_thread")) {
    Start(Exit);
    for (;;) pause();
  }
  if (Is("exit", "pthread_exit") || Is("exit", "signal_after_main") ||
      Is("exit", "signal_in_atexit")) {
    if (Number("linger_us") > 0) Start(OutliveMain);
    pthread_exit(NULL);
  }
  return Code();
}

/* NOLINTEND(concurrency-mt-unsafe,bugprone-signal-handler) */
