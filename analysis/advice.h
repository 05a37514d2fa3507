// Where a step's time goes, and what would shorten it on every rank. docs/concepts/advice.md gives
// the rules.

#ifndef PROFCTL_ANALYSIS_ADVICE_H_
#define PROFCTL_ANALYSIS_ADVICE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/place.h"

namespace profctl::analysis {

enum class StepPart : uint8_t {
  kData,
  kHost,
  kDevice,
  kCommunication,  // A collective's transfer, once its last member has come.
  kWaiting,        // For something that the capture does not show.
  kOther,          // Latencies, such as that from a launch to its kernel's start.
};
struct StepPartInfo {
  std::string_view key;  // In JSON.
  std::string_view word;
};
inline constexpr std::array<StepPartInfo, 6> kStepParts = {{
    {"data_ns", "data"},
    {"host_ns", "host"},
    {"device_ns", "GPU"},
    {"communication_ns", "communication"},
    {"waiting_ns", "waiting"},
    {"other_ns", "other"},
}};

// The mean step along its critical path. The parts add up to it.
struct Breakdown {
  int64_t& operator[](StepPart part) { return ns[static_cast<size_t>(part)]; }
  int64_t operator[](StepPart part) const { return ns[static_cast<size_t>(part)]; }

  std::array<int64_t, kStepParts.size()> ns{};
};

// A stretch of the critical path that is on one worker, and of one part.
struct PathLeg {
  size_t worker;  // An index into CaptureInfo::workers.
  int64_t start_ns;
  int64_t end_ns;
  StepPart part;
};

// Text here holds the job's names: escape it for wherever it is shown.
struct Advice {
  std::string_view kind;
  // Once the advice before it is followed. So the savings add up to what following all would gain.
  int64_t saving_ns_per_step = 0;
  std::string where;  // A span or a kernel, or "step".
  Place place;
  std::string message;
};

struct StepAccount {
  std::optional<Breakdown> breakdown;  // Only where the job model can be trusted.
  std::vector<PathLeg> critical_path;
  std::vector<Advice> advice;  // The largest saving first.
  // The steps in the capture over those just before it.
  std::optional<double> observer_effect;
  // The breakdown in words, and what to know if the advice is not all there is to say.
  std::string headline;
  std::string closing;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_ADVICE_H_
