// A worker that loads the library named by its argument at run time, and unloads it at the end.

#include <dlfcn.h>
#include <profctl/c_api.h>

#include <cstdint>
#include <iostream>

#include "input.h"

#define LOOK_UP(name) reinterpret_cast<decltype(&(name))>(dlsym(library, #name))

int main(int /*argc*/, char** argv) {
  void* library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    std::cerr << dlerror() << '\n';  // NOLINT(concurrency-mt-unsafe): there is one thread.
    return 1;
  }
  profctl_options options = {};
  options.size = sizeof options;
  options.listen = profctl_text_of("127.0.0.1:0");
  profctl_server* server = LOOK_UP(profctl_serve)(&options);
  std::cout << LOOK_UP(profctl_server_port)(server) << '\n' << std::flush;

  const uint32_t* kinds = LOOK_UP(profctl_recorded_kinds);
  profctl_site site = {};
  while (InputIsOpen()) {
    if (__atomic_load_n(kinds, __ATOMIC_RELAXED) == 0) continue;
    const profctl_text name = profctl_text_of("loaded_late");
    LOOK_UP(profctl_span_end)(LOOK_UP(profctl_span_begin)(&site, PROFCTL_KIND_SPAN, name));
  }
  LOOK_UP(profctl_server_close)(server);
  return dlclose(library);
}
