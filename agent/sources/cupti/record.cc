#include "agent/sources/cupti/record.h"

#include <numeric>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace profctl::agent::cupti {

uint64_t Losses::total() const {
  return std::accumulate(counts.begin(), counts.end(), uint64_t{0});
}

void Losses::Add(const Losses& other) {
  for (size_t cause = 0; cause < kCauseCount; ++cause) counts[cause] += other.counts[cause];
}

std::string Losses::Describe() const {
  constexpr std::string_view kWords[kCauseCount] = {
      "records that CUPTI dropped for want of buffers",
      "records that found no room within PROFCTL_BUFFER_MB",
      "records without times, as when the device's memory is full",
      "kernels or copies that had not finished shortly after the window's end",
      "buffers that could not be read to their end",
      "buffers that CUPTI did not give back",
      "calls to CUPTI that failed",
      "another profiler, such as torch.profiler, took CUPTI over, and the rest is missing",
      "the process ran out of memory, and the rest is missing",
      "CUPTI stopped answering, as when the driver hangs, and the rest is missing",
      "tracing paused when another capture ended",
      "CUPTI was slow to start, as it can be the first time, so the earliest events are missing",
  };
  std::string note;
  for (size_t cause = 0; cause < kCauseCount; ++cause) {
    if (counts[cause] == 0) continue;
    absl::StrAppend(&note, note.empty() ? "" : "; ", kWords[cause]);
    if (cause < kTakenOver) absl::StrAppend(&note, ": ", counts[cause]);
  }
  return note;
}

}  // namespace profctl::agent::cupti
