#include "python/frames/own_state.h"

#include <link.h>
#include <pthread.h>
#include <python3.12/Python.h>

#include <climits>
#include <span>

namespace profctl::frames {
namespace {

uint64_t ThreadPointer() { return reinterpret_cast<uint64_t>(__builtin_thread_pointer()); }

bool IsInKey(const void* state) {
  for (pthread_key_t key = 0; key < PTHREAD_KEYS_MAX; ++key) {
    if (pthread_getspecific(key) == state) return true;
  }
  return false;
}

// Sets `variables` to this thread's copy of the thread-local variables of the interpreter's file.
int FindVariables(dl_phdr_info* file, size_t /*size*/, void* variables) {
  const auto within = reinterpret_cast<uint64_t>(&PyGILState_GetThisThreadState) - file->dlpi_addr;
  bool is_interpreter = false;
  size_t bytes = 0;
  for (const Elf64_Phdr& segment : std::span(file->dlpi_phdr, file->dlpi_phnum)) {
    is_interpreter |= segment.p_type == PT_LOAD && within - segment.p_vaddr < segment.p_memsz;
    if (segment.p_type == PT_TLS) bytes = segment.p_memsz;
  }
  if (!is_interpreter || file->dlpi_tls_data == nullptr) return 0;
  *static_cast<std::span<void*>*>(variables) = {static_cast<void**>(file->dlpi_tls_data),
                                                bytes / sizeof(void*)};
  return 1;
}

}  // namespace

std::optional<OwnState> OwnState::Find() {
  const void* state = PyGILState_GetThisThreadState();
  if (state == nullptr) return std::nullopt;
  OwnState found;
  if (IsInKey(state)) return found;

  // Release the GIL for the search, since another variable has the same value while it is held.
  PyThreadState* saved = PyEval_SaveThread();
  std::span<void*> variables;
  dl_iterate_phdr(FindVariables, &variables);
  for (void*& variable : variables) {
    if (variable != state) continue;
    found.distance_ = ThreadPointer() - reinterpret_cast<uint64_t>(&variable);
  }
  PyEval_RestoreThread(saved);
  // The variables of a library that was loaded later are on the heap, at no fixed distance.
  constexpr uint64_t kMaxDistance = 1 << 20;
  if (found.distance_ == 0 || found.distance_ > kMaxDistance) return std::nullopt;
  return found;
}

uint64_t OwnState::Get(const agent::MemoryCopier& copier) const {
  if (distance_ == 0) return reinterpret_cast<uint64_t>(PyGILState_GetThisThreadState());
  uint64_t state = 0;
  copier.Copy(ThreadPointer() - distance_, sizeof state, reinterpret_cast<char*>(&state));
  return state;
}

}  // namespace profctl::frames
