#include "agent/sources/sampler/python_stacks.h"

#include "absl/strings/str_cat.h"
#include "agent/unwind/frame_reader.h"
#include "base/system_clock.h"

namespace profctl::agent {

const MemoryCopier* PythonStacks::copier() {
  if (!copier_) copier_.emplace();
  copier_->Recheck();
  return copier_->get();
}

SampledStack PythonStacks::Read(uint32_t tid, size_t threads) {
  // Listing the interpreter's threads may use at most 1/kListingShare of a core.
  constexpr int64_t kListingShare = 200;
  if (CurrentPythonThreadReader() == nullptr || copier() == nullptr) return {};
  const auto write = [&] { return threads_->Write(tid, line_, text_.data(), kRoom); };
  FramesWritten written = threads_ ? write() : FramesWritten{};
  if (written.bytes == 0 && MonotonicNs() >= relist_ns_) {
    const int64_t before_ns = ReadClockNs(CLOCK_THREAD_CPUTIME_ID);
    threads_.emplace(copier_->get(), threads);
    const int64_t cost_ns = ReadClockNs(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    relist_ns_ = MonotonicNs() + (cost_ns * kListingShare);
    written = write();
  }
  return {text_.substr(0, written.bytes), written.whole};
}

std::string PythonStacks::Note(bool can_read) {
  const char* obstacle =
      can_read ? FrameReaderObstacle() : "both /proc/self/mem and process_vm_readv are forbidden";
  return obstacle != nullptr ? absl::StrCat("samples have no Python frames, because ", obstacle)
                             : "";
}

}  // namespace profctl::agent
