// Counts what an import leaves out or changes, by reason. Not thread-safe.

#ifndef PROFCTL_CONVERT_IMPORT_CHROME_IMPORT_STATS_H_
#define PROFCTL_CONVERT_IMPORT_CHROME_IMPORT_STATS_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "convert/import/common/sink.h"

namespace profctl::trace::chrome {

enum class Reason : uint8_t {
  // These are reported as notes.
  kFlow,
  kMetadata,
  kOtherPhase,
  kRepeated,
  kNeverEnded,
  kShortened,
  kCutText,
  kUnknownGroup,
  // These are reported as losses.
  kMalformed,
  kCutEvent,
  kBadTime,
  kNoValue,
  kNeverBegan,
  kTooManyAtOnce,
  kCount,
};

class ImportStats {
 public:
  void Add(Reason reason, uint64_t count = 1) { counts_[static_cast<size_t>(reason)] += count; }

  // Adds a sentence for each reason to the file's notes or losses.
  void Report(ImportedFile& file) const;

 private:
  std::array<uint64_t, static_cast<size_t>(Reason::kCount)> counts_{};
};

}  // namespace profctl::trace::chrome

#endif  // PROFCTL_CONVERT_IMPORT_CHROME_IMPORT_STATS_H_
