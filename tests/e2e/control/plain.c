/* A program that knows nothing of profctl. It prints its pid, then answers each line of its input:
 * "spin" uses 300 ms of CPU, "fork" does that in a child, "exec" in a child that runs this program
 * anew, and a path names a library to load. An argument names a way to end. */

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Not the process's, which an agent's threads add to. */
static long ThreadCpuUs(void) {
  struct timespec used;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return (used.tv_sec * 1000000) + (used.tv_nsec / 1000);
}

__attribute__((noinline)) static void Spin(void) {
  const long until_us = ThreadCpuUs() + 300000;
  while (ThreadCpuUs() <= until_us) {
    for (volatile int i = 0; i < 100000; ++i) {
    }
  }
}

static void SpinInChild(const char* program) {
  if (fork() == 0) {
    if (program) execl(program, program, "spin", NULL);
    Spin();
    _exit(0);
  }
  wait(NULL);
}

static void ExitWith5(int signal_number) {
  (void)signal_number;
  exit(5); /* NOLINT(bugprone-signal-handler,concurrency-mt-unsafe): as many programs do. */
}

static void ExitInsideMalloc(void) {
  signal(SIGALRM, ExitWith5);
  ualarm(50000, 0);
  for (;;) {
    void* volatile block = malloc(50000);
    free(block);
  }
}

int main(int argc, char** argv) {
  if (argc > 1 && strcmp(argv[1], "exit_in_handler") == 0) ExitInsideMalloc();
  if (argc > 1 && strcmp(argv[1], "pthread_exit") == 0) pthread_exit(NULL);
  if (argc > 1 && strcmp(argv[1], "spin") == 0) {
    Spin();
    return 0;
  }
  setvbuf(stdout, NULL, _IOLBF, 0);
  printf("%d\n", getpid());
  char line[4096];
  while (fgets(line, sizeof line, stdin)) {
    line[strcspn(line, "\n")] = '\0';
    if (strcmp(line, "spin") == 0) Spin();
    if (strcmp(line, "fork") == 0) SpinInChild(NULL);
    if (strcmp(line, "exec") == 0) SpinInChild(argv[0]);
    puts(line[0] != '/' || dlopen(line, RTLD_NOW) ? "ok" : "failed");
  }
  return 0;
}
