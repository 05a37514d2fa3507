/* The stages of the program, and what it observes whatever its act. */

#include "tests/e2e/hostile/host.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "profctl/c_api.h"
#include "tests/e2e/hostile/filter.h"

/* NOLINTBEGIN(concurrency-mt-unsafe): one thread runs at a time. */

enum { kPauseUs = 1000, kSpinCycles = 2500000, kPatienceMs = 5000, kMark = 42 };

struct Board* board;
static char** arguments;
/* The library, if the program or `profctl run` has loaded it. */
static void* agent;
static const uint32_t* recorded_kinds;
static __typeof__(profctl_step_begin)* step_begin;
static __typeof__(profctl_milestone_end)* step_end;

const char* Text(const char* key) {
  const size_t size = strlen(key);
  for (char** each = arguments; *each; ++each) {
    if (strncmp(*each, key, size) == 0 && (*each)[size] == '=') return *each + size + 1;
  }
  return "";
}

long Number(const char* key) { return strtol(Text(key), NULL, 0); }

bool Is(const char* key, const char* value) { return strcmp(Text(key), value) == 0; }

void Observe(const char* format, ...) {
  char line[256];
  va_list values;
  va_start(values, format);
  vsnprintf(line, sizeof line - 1, format, values);
  va_end(values);
  memcpy(line + strlen(line), "\n", 2);
  if (strstr(board->observed, line)) return;
  const size_t used = strlen(board->observed);
  snprintf(board->observed + used, sizeof board->observed - used, "%s", line);
}

bool Check(bool worked, const char* what) {
  if (!worked) Observe("%s failed with errno %d", what, errno);
  return worked;
}

void Spin(void) {
  const uint64_t began = __builtin_ia32_rdtsc();
  while (__builtin_ia32_rdtsc() - began < kSpinCycles) {
  }
}

void Await(sem_t* semaphore) {
  while (sem_wait(semaphore) != 0) {
  }
}

int StartThread(pthread_t* thread, void* (*body)(void*), size_t stack_size) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_size + ThreadDataSize());
  const int error = pthread_create(thread, &attributes, body, NULL);
  pthread_attr_destroy(&attributes);
  return error;
}

static void MapBoard(void) {
  const int fd = open("board", O_RDWR);
  board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (board == MAP_FAILED) abort();
  close(fd);
  board->pid = getpid();
}

/* Returns the server, if the program starts one itself. */
static profctl_server* MeetAgent(void) {
  const bool embeds = !Is("library", "");
  agent =
      embeds ? dlopen(Text("library"), RTLD_NOW) : dlopen("libprofctl.so", RTLD_LAZY | RTLD_NOLOAD);
  if (!agent) {
    if (embeds) snprintf(board->refusal, sizeof board->refusal, "%s", dlerror());
    return NULL;
  }
  recorded_kinds = dlsym(agent, "profctl_recorded_kinds");
  step_begin = dlsym(agent, "profctl_step_begin");
  step_end = dlsym(agent, "profctl_milestone_end");
  if (!embeds) return NULL;
  __typeof__(profctl_serve)* serve = dlsym(agent, "profctl_serve");
  __typeof__(profctl_server_error)* error_of = dlsym(agent, "profctl_server_error");
  profctl_server* server = serve(NULL);
  const char* error = error_of(server);
  if (error) snprintf(board->refusal, sizeof board->refusal, "%s", error);
  return server;
}

static void CloseServer(profctl_server* server) {
  __typeof__(profctl_server_close)* close_server = dlsym(agent, "profctl_server_close");
  close_server(server);
}

static void FilterIfDue(const char* moment) {
  if (!Is("filter_at", moment)) return;
  Check(InstallFilter(Text("filter"), Number("filter_all_threads")), "seccomp");
}

static void ObserveSignalSettings(void) {
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, NULL, &mask);
  uint64_t blocked = 0;
  uint64_t ignored = 0;
  uint64_t handled = 0;
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) != 0) continue;
    const uint64_t bit = 1ULL << (number - 1);
    if (sigismember(&mask, number)) blocked |= bit;
    if (action.sa_handler != SIG_DFL) *(action.sa_handler == SIG_IGN ? &ignored : &handled) |= bit;
  }
  Observe("signals: blocked %lx, ignored %lx, handled %lx", blocked, ignored, handled);
}

static void ObserveSurroundings(void) {
  const int fd = open("/", O_PATH);
  Observe("in stage %ld the next descriptor is %d", board->stage, fd);
  if (fd >= 0) close(fd);
  if (waitpid(-1, NULL, WNOHANG | __WALL) != -1) Observe("it has a child that it did not start");
}

/* A pipe ends only when no table of descriptors holds its other end. */
static void ObserveEndOfPipe(const int ends[2]) {
  close(ends[1]);
  struct pollfd reader = {.fd = ends[0], .events = POLLIN};
  Observe("its pipe %s", poll(&reader, 1, kPatienceMs) == 1 ? "ended" : "stayed open");
  close(ends[0]);
}

static void Tick(const struct Act* act) {
  profctl_milestone step = {{0}};
  if (agent) step = step_begin(board->ticks);
  (act->tick ? act->tick : Spin)();
  if (agent) step_end(step);
  ++board->ticks;
}

/* Stays in `stage` until the test lets it pass, and repeats `act` if there is one. */
static void Stay(enum Stage stage, const struct Act* act) {
  board->stage = stage;
  do {
    if (act) Tick(act);
    ObserveSurroundings();
    if (agent) board->recording = __atomic_load_n(recorded_kinds, __ATOMIC_RELAXED) != 0;
    /* Only a signal of its own may cut a sleep short. */
    if (usleep(kPauseUs) != 0 && !Is("act", "own_timer")) Observe("a sleep was interrupted");
  } while (board->passed < stage);
}

int main(int argc, char** argv) {
  (void)argc;
  arguments = argv + 1;
  MapBoard();
  const struct Act* act = FindAct(Text("act"));
  ThreadData()[ThreadDataSize() - 1] = kMark;
  int ends[2];
  Check(pipe(ends) == 0, "pipe");
  FilterIfDue("main");
  profctl_server* server = MeetAgent();
  PrepareExit();
  Stay(kReady, NULL);

  ObserveEndOfPipe(ends);
  FilterIfDue("act");
  if (act->begin) act->begin();
  Stay(kActing, act);
  ObserveSignalSettings();
  if (act->end) act->end();
  Stay(kActed, NULL);

  Observe("its thread-local mark is %d", ThreadData()[ThreadDataSize() - 1]);
  if (server && Number("close_server")) CloseServer(server);
  return Leave();
}

/* NOLINTEND(concurrency-mt-unsafe) */
