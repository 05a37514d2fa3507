/* A program that is hard to live in. Its arguments, KEY=VALUE, choose an act (acts.c), a way to end
 * (exits.c) and their parameters. It writes down what it observes, and that must not depend on how
 * long the test keeps it in any stage. */

#ifndef PROFCTL_TESTS_E2E_HOSTILE_HOST_H_
#define PROFCTL_TESTS_E2E_HOSTILE_HOST_H_

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The program waits at the end of each stage until the test lets it pass. */
enum Stage { kReady = 1, kActing, kActed, kAwaitingSignal };

/* The file `board`, which the test maps too (host.py). Unlike a pipe, it needs no descriptor and no
 * system call, and loses nothing in a crash. */
struct Board {
  _Atomic int64_t pid;
  _Atomic int64_t stage;
  _Atomic int64_t passed;    /* The last stage that the test has let it pass. */
  _Atomic int64_t ticks;     /* How often it has repeated its act. */
  _Atomic int64_t recording; /* Whether an agent was recording when it last looked. */
  _Atomic int64_t taken;     /* The threads or MiB that it got when it took all there were. */
  char refusal[512];         /* Why Serve failed. */
  char observed[32768];
};
extern struct Board* board;

/* Any function may be null. `tick` is called every few milliseconds between the other two. */
struct Act {
  const char* name;
  void (*begin)(void);
  void (*tick)(void);
  void (*end)(void);
};
const struct Act* FindAct(const char* name);

/* Prepares what the exit needs from the start. */
void PrepareExit(void);
/* Ends the program, or returns the value for `main` to return. */
int Leave(void);

/* An argument's value, or else "" and 0. */
const char* Text(const char* key);
long Number(const char* key);
bool Is(const char* key, const char* value);

/* Writes down a line, unless it is there already. */
__attribute__((format(printf, 1, 2))) void Observe(const char* format, ...);
/* Writes down `errno` unless `worked`, which it returns. */
bool Check(bool worked, const char* what);

/* Uses the CPU for about a millisecond, with next to no stack. */
void Spin(void);
void Await(sem_t* semaphore);
/* Starts a thread with `stack_size` bytes besides its thread-local data. Returns an error number.
 */
int StartThread(pthread_t* thread, void* (*body)(void*), size_t stack_size);
enum { kStackSize = 64 << 10 };

char* ThreadData(void);
size_t ThreadDataSize(void);

#endif /* PROFCTL_TESTS_E2E_HOSTILE_HOST_H_ */
