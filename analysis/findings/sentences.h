// Puts findings into words.

#ifndef PROFCTL_ANALYSIS_FINDINGS_SENTENCES_H_
#define PROFCTL_ANALYSIS_FINDINGS_SENTENCES_H_

#include <cstdint>
#include <string>

#include "analysis/verdict.h"
#include "trace/model/capture_info.h"

namespace profctl::analysis {

// `alone_ns` is what it would cost if nothing else were slow, and `first_ns` what fixing only it
// would gain.
std::string DescribeFinding(const trace::CaptureInfo& info, const Verdict& verdict,
                            const Finding& finding, int64_t alone_ns, int64_t first_ns);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_FINDINGS_SENTENCES_H_
