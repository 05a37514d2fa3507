#include "tests/e2e/hostile/host.h"

static __thread char data[((size_t)THREAD_DATA_MIB << 20) + 1];

char* ThreadData(void) { return data; }
size_t ThreadDataSize(void) { return sizeof data; }
