#include "agent/os/thread_locals.h"

#include <link.h>

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

namespace profctl::agent {

// The x86-64 ABI defines these two. The function allocates the module's data if need be.
struct TlsIndex {
  size_t module;
  size_t offset;
};
void* TlsAddress(const TlsIndex* index) asm("__tls_get_addr");

namespace {

constinit std::array<TlsIndex, 64> bundled_modules{};
constinit size_t bundled_module_count = 0;

// This runs first at load, so that no thread needs the loader's lock later.
[[gnu::constructor(101)]] void FindBundledModules() {
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t /*size*/, void* /*data*/) {
        if (info->dlpi_tls_modid != 0 && bundled_module_count < bundled_modules.size() &&
            std::string_view(info->dlpi_name).find("/libpctl_") != std::string_view::npos) {
          bundled_modules[bundled_module_count++].module = info->dlpi_tls_modid;
        }
        return 0;
      },
      nullptr);
}

}  // namespace

void AllocateThreadLocals() {
  for (const TlsIndex& index : std::span(bundled_modules).first(bundled_module_count)) {
    TlsAddress(&index);
  }
}

}  // namespace profctl::agent
