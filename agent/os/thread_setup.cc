#include "agent/os/thread_setup.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include <cstdint>
#include <span>

#include "absl/container/inlined_vector.h"

namespace profctl::agent {
namespace {

// Smaller blocks of thread-local data are not worth a system call.
constexpr size_t kLargeBlockBytes = 256 << 10;
constexpr uintptr_t kTlsPageBytes = 4096;

// glibc puts a thread's data at the top of its stack, at the same distance below pthread_self() in
// every thread.
struct ThreadLocalLayout {
  struct Zeros {
    size_t below;
    size_t bytes;
  };

  size_t reserved_bytes;  // What it takes out of a stack.
  absl::InlinedVector<Zeros, 8> zeros;
};

int AddZeros(dl_phdr_info* object, size_t /*size*/, void* data) {
  ThreadLocalLayout& layout = *static_cast<ThreadLocalLayout*>(data);
  const size_t below = pthread_self() - reinterpret_cast<uintptr_t>(object->dlpi_tls_data);
  // The block of a library that was loaded later is on the heap, and is made only when used.
  if (below > layout.reserved_bytes) return 0;
  for (const ElfW(Phdr) & header : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    const size_t bytes = header.p_memsz - header.p_filesz;
    if (header.p_type == PT_TLS && bytes >= kLargeBlockBytes) {
      layout.zeros.push_back({below - header.p_filesz, bytes});
    }
  }
  return layout.zeros.size() == layout.zeros.capacity() ? 1 : 0;
}

const ThreadLocalLayout& Layout(const pthread_attr_t* attributes) {
  static const ThreadLocalLayout kLayout = [attributes] {
    // No public function gives this. Rust's and Java's runtimes call the same one.
    auto* const least_stack = reinterpret_cast<size_t (*)(const pthread_attr_t*)>(
        dlsym(RTLD_DEFAULT, "__pthread_get_minstack"));
    ThreadLocalLayout layout{.reserved_bytes =
                                 least_stack != nullptr ? least_stack(attributes) : 0};
    dl_iterate_phdr(AddZeros, &layout);
    return layout;
  }();
  return kLayout;
}

}  // namespace

SignalsBlocked::SignalsBlocked() {
  sigset_t signals;
  sigfillset(&signals);
  // A fault must still reach the job's crash handler.
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS, SIGTRAP}) {
    sigdelset(&signals, fault);
  }
  pthread_sigmask(SIG_BLOCK, &signals, &before_);
}

SignalsBlocked::~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

int CreateThread(size_t stack_bytes, void* (*run)(void*), void* argument, pthread_t& thread) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes + Layout(&attributes).reserved_bytes);
  const int error = pthread_create(&thread, &attributes, run, argument);
  pthread_attr_destroy(&attributes);
  return error;
}

void ReleaseThreadLocalPages() {
  for (const auto& [below, bytes] : Layout(nullptr).zeros) {
    const uintptr_t first = pthread_self() - below;
    const uintptr_t begin = (first + kTlsPageBytes - 1) / kTlsPageBytes * kTlsPageBytes;
    const uintptr_t end = (first + bytes) / kTlsPageBytes * kTlsPageBytes;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address is relative to the thread's.
    madvise(reinterpret_cast<void*>(begin), end - begin, MADV_DONTNEED);
  }
}

}  // namespace profctl::agent
