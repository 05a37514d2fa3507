// A library that the test worker loads, records from and unloads, all between two drain passes.

#include "profctl/profctl.h"

extern "C" [[gnu::visibility("default")]] void RecordFromPlugin() { PROFCTL_SPAN("in_plugin"); }
