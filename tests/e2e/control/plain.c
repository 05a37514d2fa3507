/* A program that knows nothing of profctl. It prints its pid, then answers each line of its input:
 * "spin" uses 300 ms of CPU, and a path names a library to load. */

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

__attribute__((noinline)) static void Spin(void) {
  const clock_t until = clock() + (CLOCKS_PER_SEC * 3 / 10);
  while (clock() < until) {
    for (volatile int i = 0; i < 100000; ++i) {
    }
  }
}

int main(void) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  printf("%d\n", getpid());
  char line[4096];
  while (fgets(line, sizeof line, stdin)) {
    line[strcspn(line, "\n")] = '\0';
    if (strcmp(line, "spin") == 0) Spin();
    puts(line[0] != '/' || dlopen(line, RTLD_NOW) ? "ok" : "failed");
  }
  return 0;
}
