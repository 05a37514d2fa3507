// A thread's first throw uses libstdc++'s thread-local data. If that had to be allocated then,
// every std::bad_alloc could end the process: see agent/os/thread_locals.h. One initial-exec
// reference has the loader reserve all of that library's data in every thread.
//
// Only libprofctl.so links this, because it fails to load if the data is in use already, and so
// needs a libstdc++ of its own.

namespace profctl::agent {

[[gnu::tls_model("initial-exec")]] extern __thread void* once_callable asm("_ZSt15__once_callable");

namespace {

[[gnu::constructor]] void ReferToLibstdcxx() {
  [[maybe_unused]] void* volatile value = once_callable;
}

}  // namespace
}  // namespace profctl::agent
