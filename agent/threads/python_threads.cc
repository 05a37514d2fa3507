#include "agent/threads/python_threads.h"

#include <span>
#include <vector>

#include "absl/strings/str_cat.h"

namespace profctl::agent {

PythonThreads::PythonThreads(const MemoryCopier* copier, size_t threads) : copier_(copier) {
  if (reader_ == nullptr) {
    if (const char* obstacle = FrameReaderObstacle()) {
      note_ = absl::StrCat("there are no Python stacks, because ", obstacle);
    }
    return;
  }
  if (copier_ == nullptr) return;
  constexpr size_t kSpare = 1024;
  std::vector<PythonThread> found(threads + kSpare);
  size_t count = 0;
  if (!reader_->list(*copier_, found.data(), found.size(), count)) {
    note_ =
        "Python stacks may be missing, because the interpreter is exiting or its list of threads "
        "could not be followed";
  }
  // Of a thread's several states, the newest comes first.
  for (const PythonThread& each : std::span(found).first(count))
    states_.emplace(each.tid, each.state);
}

FramesWritten PythonThreads::Write(uint32_t tid, FrameLine line, char* out, size_t room) const {
  const auto found = states_.find(tid);
  if (found == states_.end()) return {};
  return reader_->write(*copier_, {tid, found->second}, line, out, room);
}

}  // namespace profctl::agent
