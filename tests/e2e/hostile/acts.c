/* What the program does while it is watched. scenarios.py chooses the parameters. */

#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "tests/e2e/hostile/host.h"

/* NOLINTBEGIN(concurrency-mt-unsafe): one thread runs at a time. */

enum { kMaxHeld = 1024, kPage = 4096, kMib = 1 << 20, kCloseRange = 436, kNobody = 65534 };

/* Descriptors */

static int descriptors[kMaxHeld];
static int descriptor_count;

/* Gives a descriptor with one unread line. Reading from it or writing to it would show. */
static int OpenData(int index) {
  int fd = -1;
  char line[32];
  const int size = snprintf(line, sizeof line, "data %d", index);
  if (Is("data", "sockets")) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) != 0) return -1;
    Check(write(ends[1], line, size) == size, "write");
    close(ends[1]);
    fd = ends[0];
  } else {
    fd = Is("data", "files") ? open(line, O_RDWR | O_CREAT, 0600) : memfd_create(line, 0);
    if (fd >= 0) Check(pwrite(fd, line, size, 0) == size, "pwrite");
  }
  return fd;
}

static void ReplaceDescriptors(void) {
  const int first = (int)Number("first");
  if (!Is("by", "close_range") || syscall(kCloseRange, first, ~0U, 0) != 0) {
    for (int fd = first; fd < kMaxHeld; ++fd) {
      if (close(fd) == 0) Observe("it closed descriptor %d", fd);
    }
  }
  while (descriptor_count < Number("count")) {
    const int fd = OpenData(descriptor_count);
    if (!Check(fd >= 0, "opening data")) break;
    descriptors[descriptor_count++] = fd;
  }
}

static void ReadDescriptors(void) {
  for (int i = 0; i < descriptor_count; ++i) {
    char content[32] = "";
    const ssize_t size = read(descriptors[i], content, sizeof content - 1);
    Observe("descriptor %d gave %zd bytes: %s", descriptors[i], size, content);
    Check(close(descriptors[i]) == 0, "close");
  }
}

static void TakeDescriptors(void) {
  for (int fd = 0; descriptor_count < kMaxHeld && (fd = open("/", O_PATH)) >= 0;) {
    descriptors[descriptor_count++] = fd;
  }
  Observe("it has %d descriptors", descriptor_count);
}

static void ReleaseDescriptors(void) {
  while (!Number("keep") && descriptor_count > 0) {
    Check(close(descriptors[--descriptor_count]) == 0, "close");
  }
}

/* Threads and memory. Each tick also takes whatever the agent has let go. */

static pthread_t threads[kMaxHeld];
static sem_t released;

static void* WaitForRelease(void* unused) {
  Await(&released);
  return unused;
}

static void TakeThreads(void) {
  int error = 0;
  if (board->taken == 0) sem_init(&released, 0, 0);
  while (board->taken < kMaxHeld &&
         (error = StartThread(&threads[board->taken], WaitForRelease, kStackSize)) == 0) {
    ++board->taken;
  }
  Observe("threads ran out with error %d", error);
}

static void ReleaseThreads(void) {
  if (Number("keep")) return;
  for (int i = 0; i < board->taken; ++i) sem_post(&released);
  for (int i = 0; i < board->taken; ++i) pthread_join(threads[i], NULL);
}

static struct {
  void* start;
  size_t size;
} blocks[kMaxHeld];
static int block_count;

static void TakeMemory(void) {
  static size_t total;
  for (size_t size = (size_t)kMib << 10; size >= kPage && block_count < kMaxHeld;) {
    void* start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
      size /= 2;
      continue;
    }
    blocks[block_count].start = start;
    blocks[block_count++].size = size;
    total += size;
  }
  board->taken = (int64_t)(total / kMib);
  /* What is free in the heap goes too. */
  static void* volatile kept;
  while (Number("heap") && (kept = malloc(Number("heap")))) {
  }
}

static void ReleaseMemory(void) {
  for (int i = 0; !Number("keep") && i < block_count; ++i) munmap(blocks[i].start, blocks[i].size);
}

static void LockMemory(void) {
  Check(mlockall(Number("current") ? MCL_CURRENT | MCL_FUTURE : MCL_FUTURE) == 0, "mlockall");
}

static void UnlockMemory(void) { munlockall(); }

/* Stacks with no room for a signal's frame */

static pthread_t cramped_thread;
static sem_t turn_given;
static sem_t turn_taken;

__attribute__((noinline)) static void SpinAbove(const char* lowest, size_t room) {
  const char* here = __builtin_frame_address(0);
  volatile char* used = alloca(here - lowest - room);
  used[0] = 1;
  Spin();
  used[0] = 0;
}

static void* SpinOnFullStack(void* unused) {
  pthread_attr_t attributes;
  void* lowest = NULL;
  size_t size = 0;
  if (!Check(pthread_getattr_np(pthread_self(), &attributes) == 0, "pthread_getattr_np")) abort();
  pthread_attr_getstack(&attributes, &lowest, &size);
  for (;;) {
    Await(&turn_given);
    SpinAbove(lowest, Number("room"));
    sem_post(&turn_taken);
  }
  return unused;
}

static void StartCrampedThread(void) {
  sem_init(&turn_given, 0, 0);
  sem_init(&turn_taken, 0, 0);
  errno = StartThread(&cramped_thread, SpinOnFullStack, Number("stack"));
  if (!Check(errno == 0, "pthread_create")) abort();
}

static void RunCrampedThread(void) {
  sem_post(&turn_given);
  Await(&turn_taken);
}

static void EndCrampedThread(void) {
  pthread_cancel(cramped_thread);
  pthread_join(cramped_thread, NULL);
}

static ucontext_t scheduler;
static ucontext_t fiber;

static void SpinInFiber(void) {
  for (;;) {
    Spin();
    swapcontext(&fiber, &scheduler);
  }
}

static void MakeFiber(void) {
  /* A guard page, and the stack above it. */
  static char pages[2 * kPage] __attribute__((aligned(kPage)));
  Check(mprotect(pages, kPage, PROT_NONE) == 0, "mprotect");
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){.ss_sp = pages + kPage, .ss_size = Number("room")};
  makecontext(&fiber, SpinInFiber, 0);
}

static void RunFiber(void) { swapcontext(&scheduler, &fiber); }

/* Signals */

static sigset_t mask_before;
static _Atomic uint64_t received;

static void Receive(int number) { received |= 1ULL << (number - 1); }

static void BlockSignals(void) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &mask_before);
}

/* A thread of the agent that did not block the signal would take it, and the process would die. */
static void WaitForSignals(void) {
  kill(getpid(), (int)Number("signal"));
  Spin();
  sigset_t all;
  sigfillset(&all);
  const struct timespec no_time = {0};
  for (int number = 0; (number = sigtimedwait(&all, NULL, &no_time)) > 0;) {
    Observe("sigwait gave signal %d", number);
  }
}

static void UnblockSignals(void) { pthread_sigmask(SIG_SETMASK, &mask_before, NULL); }

static void SetHandlers(sighandler_t handler) {
  for (int number = 1; number < NSIG; ++number) signal(number, handler);
}

static void ReplaceHandlers(void) {
  SetHandlers(Is("handler", "own") ? Receive : SIG_DFL);
  Spin();
}

static void ResetHandlers(void) {
  Observe("it received the signals %lx", received);
  SetHandlers(SIG_DFL);
}

static void SetTimer(long period_us) {
  const struct itimerval timer = {{0, period_us}, {0, period_us}};
  Check(setitimer(ITIMER_PROF, &timer, NULL) == 0, "setitimer");
}

static void StartTimer(void) {
  signal(SIGPROF, Receive);
  SetTimer(Number("period_us"));
}

static void StopTimer(void) {
  received = 0;
  while (received == 0) Spin();
  SetTimer(0);
  Observe("it received the signals %lx", received);
}

/* Children, and changes to the process */

static void RunChild(void) {
  char* words[] = {"true", NULL};
  char* no_variables[] = {NULL};
  pid_t child = -1;
  if (Is("by", "spawn")) {
    errno = posix_spawn(&child, "/bin/true", NULL, NULL, words, no_variables);
  } else {
    child = fork();
    /* The lowest free descriptor shows what it has inherited. */
    if (child == 0) exit(open("/", O_PATH));
  }
  if (!Check(child > 0, "starting a child")) return;
  int status = 0;
  const pid_t ended = waitpid(-1, &status, __WALL);
  Observe("wait gave %s with status %x", ended == child ? "its child" : "another", status);
  Spin();
}

static void* LoadLibrary(void* unused) {
  void* library = dlopen("libresolv.so.2", RTLD_NOW);
  if (Check(library != NULL, "dlopen")) dlclose(library);
  Spin();
  return unused;
}

static void Churn(void) {
  clearenv();
  setenv("HOSTILE", "1", /*replace=*/1);
  pthread_t thread;
  errno = StartThread(&thread, LoadLibrary, kStackSize);
  if (Check(errno == 0, "pthread_create")) pthread_join(thread, NULL);
}

/* glibc makes every thread of the process take part. */
static void DropPrivileges(void) {
  Check(chdir("/") == 0, "chdir");
  Check(setgroups(0, NULL) == 0 && setgid(kNobody) == 0 && setuid(kNobody) == 0, "setuid");
}

static void EnterEmptyRoot(void) { Check(chroot(".") == 0, "chroot"); }

static struct rlimit limit_before;

static void LowerLimit(void) {
  getrlimit(Number("resource"), &limit_before);
  const struct rlimit lower = {Number("to"), limit_before.rlim_max};
  Check(setrlimit(Number("resource"), &lower) == 0, "setrlimit");
}

static void RestoreLimit(void) {
  if (!Number("keep")) Check(setrlimit(Number("resource"), &limit_before) == 0, "setrlimit");
}

static const struct Act kActs[] = {
    {"compute", NULL, NULL, NULL},
    {"replace_descriptors", ReplaceDescriptors, NULL, ReadDescriptors},
    {"take_descriptors", TakeDescriptors, TakeDescriptors, ReleaseDescriptors},
    {"take_threads", TakeThreads, TakeThreads, ReleaseThreads},
    {"take_memory", TakeMemory, TakeMemory, ReleaseMemory},
    {"lock_memory", LockMemory, NULL, UnlockMemory},
    {"small_stack", StartCrampedThread, RunCrampedThread, EndCrampedThread},
    {"fiber", MakeFiber, RunFiber, NULL},
    {"sigwait", BlockSignals, WaitForSignals, UnblockSignals},
    {"replace_handlers", NULL, ReplaceHandlers, ResetHandlers},
    {"own_timer", StartTimer, NULL, StopTimer},
    {"children", NULL, RunChild, NULL},
    {"churn", NULL, Churn, NULL},
    {"drop_privileges", DropPrivileges, NULL, NULL},
    {"chroot", EnterEmptyRoot, NULL, NULL},
    {"lower_limit", LowerLimit, NULL, RestoreLimit},
};

const struct Act* FindAct(const char* name) {
  for (size_t i = 0; i < sizeof kActs / sizeof *kActs; ++i) {
    if (strcmp(kActs[i].name, name) == 0) return &kActs[i];
  }
  abort();
}

/* NOLINTEND(concurrency-mt-unsafe) */
