/* `filtered RULE PROGRAM...` runs a program under a seccomp filter, as a container runtime does. */

#include <stdio.h>
#include <unistd.h>

#include "tests/e2e/hostile/filter.h"

int main(int argc, char** argv) {
  if (argc > 2 && InstallFilter(argv[1], /*all_threads=*/false)) execvp(argv[2], argv + 2);
  perror("filtered");
  return 127;
}
