// A library that the sampler's tests load and unload. It is built under several names.

#include <cstdint>

extern "C" [[gnu::visibility("default"), gnu::noinline]] void FUNCTION(int64_t count) {
  for (int64_t i = 0; i < count; ++i) asm volatile("");
}

namespace {

[[gnu::noinline]] void Hidden(int64_t count) {
  FUNCTION(count);
  asm volatile("");
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void Run(int64_t count) {
  Hidden(count);
  asm volatile("");
}

extern "C" [[gnu::visibility("default")]] const char* HiddenAddress() {
  return reinterpret_cast<const char*>(&Hidden);
}
