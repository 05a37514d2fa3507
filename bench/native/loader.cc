// Runs the `main` of the shared library that it is given. It does not link libprofctl itself, so
// that is loaded late too, as under a Python extension or a plugin.

#include <dlfcn.h>

#include <iostream>

int main(int argc, char** argv) {
  void* library = argc > 1 ? dlopen(argv[1], RTLD_NOW) : nullptr;
  void* entry = library != nullptr ? dlsym(library, "main") : nullptr;
  if (entry == nullptr) {
    std::cerr << "usage: loader LIBRARY, where the library loads and has a main\n";
    return 2;
  }
  return reinterpret_cast<int (*)(int, char**)>(entry)(argc - 1, argv + 1);
}
