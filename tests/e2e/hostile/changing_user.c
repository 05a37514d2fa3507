/* Starts and closes servers while another thread changes the process's effective user. It prints
 * what went wrong: a server that failed, or a thread that has another user than the rest. */

#include <dlfcn.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "profctl/c_api.h"

/* NOLINTBEGIN(concurrency-mt-unsafe): only the main thread uses glob and stdio. */

enum { kRounds = 300, kFirstUser = 60000, kLongestDelayUs = 300 };

static pthread_barrier_t round_edge;

static void* ChangeUser(void* unused) {
  for (int round = 0; round < kRounds; ++round) {
    pthread_barrier_wait(&round_edge);
    usleep(round % kLongestDelayUs);
    if (seteuid(0) != 0 || seteuid(kFirstUser + round) != 0) _exit(2);
    pthread_barrier_wait(&round_edge);
  }
  return unused;
}

/* A thread that has been joined stays listed for a moment, with the user that it ended with. */
static int HasEnded(const char* task) {
  enum { kExitingFlag = 4 }; /* PF_EXITING */
  char path[64];
  snprintf(path, sizeof path, "%s/stat", task);
  FILE* stat = fopen(path, "r");
  if (!stat) return 1;
  unsigned flags = 0;
  /* NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel's number. */
  const int fields = fscanf(stat, "%*d %*s %*c %*d %*d %*d %*d %*d %u", &flags);
  fclose(stat);
  return fields != 1 || (flags & kExitingFlag) != 0;
}

static void ReportOtherUsers(void) {
  glob_t found;
  if (glob("/proc/self/task/*", 0, NULL, &found) != 0) _exit(3);
  for (size_t i = 0; i < found.gl_pathc; ++i) {
    char line[256];
    snprintf(line, sizeof line, "%s/status", found.gl_pathv[i]);
    FILE* status = fopen(line, "r");
    if (!status) continue; /* That thread has ended. */
    int is_agents = 0;
    unsigned user = 0;
    while (fgets(line, sizeof line, status)) {
      sscanf(line, "Name:\tprofctl-serve%n", &is_agents);
      /* NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel's number. */
      if (sscanf(line, "Uid: %*u %u", &user) == 1 && is_agents && user != geteuid() &&
          !HasEnded(found.gl_pathv[i])) {
        printf("the server has the user %u, not %u\n", user, geteuid());
      }
    }
    fclose(status);
  }
  globfree(&found);
}

int main(int argc, char** argv) {
  void* agent = dlopen(argv[argc - 1], RTLD_NOW);
  __typeof__(profctl_serve)* serve = dlsym(agent, "profctl_serve");
  __typeof__(profctl_server_error)* error_of = dlsym(agent, "profctl_server_error");
  __typeof__(profctl_server_close)* close_server = dlsym(agent, "profctl_server_close");
  pthread_barrier_init(&round_edge, NULL, 2);
  pthread_t changer;
  pthread_create(&changer, NULL, ChangeUser, NULL);
  for (int round = 0; round < kRounds; ++round) {
    pthread_barrier_wait(&round_edge);
    profctl_server* server = serve(NULL);
    pthread_barrier_wait(&round_edge);
    if (error_of(server)) puts(error_of(server));
    ReportOtherUsers();
    close_server(server);
  }
  return pthread_join(changer, NULL);
}

/* NOLINTEND(concurrency-mt-unsafe) */
